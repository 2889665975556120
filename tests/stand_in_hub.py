"""Enough of the Hugging Face Hub, on loopback, for the real client to upload and download."""

import base64
import hashlib
import json
import re
from urllib.parse import urlsplit


class StandInHub:
    def __init__(self):
        self.files, self.private = {}, {}
        self.may_create, self.rejects_cards = True, False
        self.edited = set()
        """The files whose last commit was made by hand."""
        self.revisions = {}
        """Files at other commits than the latest, by repository and commit."""

    def add(self, repo, files, private=False):
        self.files[repo], self.private[repo] = files, private

    def __call__(self, request, body):
        path, root = urlsplit(request.path).path, f"http://{request.headers['Host']}"
        if path == "/api/validate-yaml":  # This page needs no token.
            errors = [{"message": "That is not a licence."}] * self.rejects_cards
            return 400 if errors else 200, {"errors": errors, "warnings": []}, {}
        if (
            request.command == "POST"
            and request.headers["Authorization"] != "Bearer stand-in-token"
        ):
            return 401, {"error": "Invalid credentials"}, {}
        if path == "/api/repos/create":
            asked = json.loads(body)
            repo = f"{asked['organization']}/{asked['name']}"
            if not self.may_create:
                return 403, {"error": "This token may not create repositories"}, {}
            if repo in self.files:
                return 409, {"error": "exists", "url": f"{root}/{repo}"}, {}
            self.add(repo, {}, asked.get("private") or asked.get("visibility") == "private")
            return 200, {"url": f"{root}/{repo}"}, {}
        found = re.match(r"(?:/api/\w+)?/([^/]+/[^/]+)(?:/([\w-]+)/([^/]+)/?(.*))?$", path)
        if not found or found[1] not in self.files:
            return 404, {"error": "Not found"}, {"X-Error-Code": "RepoNotFound"}
        repo, verb, commit, name = found.groups()
        files = self.revisions.get((repo, commit), self.files[repo])
        if (repo, commit) not in self.revisions:
            commit = _etag(repr(files).encode())
        if verb == "preupload":
            modes = {"uploadMode": "regular", "shouldIgnore": False}
            return 200, {"files": [each | modes for each in json.loads(body)["files"]]}, {}
        if verb == "commit":
            for line in map(json.loads, body.splitlines()):
                if line["key"] == "file":
                    files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
                elif line["key"] == "deletedFile":
                    del files[line["value"]["path"]]
            return 200, {"commitUrl": f"{root}/{repo}/commit/{commit}", "commitOid": commit}, {}
        if verb in (None, "revision"):
            siblings = [{"rfilename": each} for each in files]
            return (
                200,
                {"id": repo, "sha": commit, "private": self.private[repo], "siblings": siblings},
                {},
            )
        if verb == "tree" and not name:
            entries = [
                {"type": "file", "path": each, "size": len(content), "oid": _etag(content)}
                | {"lastCommit": _commit("Edit" if each in self.edited else "Upload with cooptune")}
                for each, content in files.items()
            ]
            return 200, entries, {}
        if name not in files:
            return (
                404,
                {"error": "No file"},
                {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit},
            )
        return 200, files[name], {"ETag": f'"{_etag(files[name])}"', "X-Repo-Commit": commit}


def _commit(title):
    return {"id": "0" * 40, "title": title, "date": "2026-01-01T00:00:00.000Z"}


def _etag(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
