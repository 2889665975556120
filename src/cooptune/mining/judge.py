"""Having a model score traces. Every reply is cached by what was asked."""

import hashlib
import json
from collections import Counter
from collections.abc import Container, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from cooptune._core.errors import CooptuneError
from cooptune._core.progress import progress_bar
from cooptune._core.storage.folder import DETAIL
from cooptune.mining.candidates import Candidate
from cooptune.mining.config import JudgeConfig, MineConfig
from cooptune.mining.examples import prompt_and_response
from cooptune.mining.rubric import SCHEMA, judge_prompt, read_verdict
from cooptune.models.budget import Meter
from cooptune.models.hosts import host_of, started
from cooptune.models.interface import Model, PromptTooLong, Request, user_message
from cooptune.models.ledger import open_ledger
from cooptune.models.scheduler import ReplyCache, Scheduler, Task, saved_usage
from cooptune.traces.importers.readers import TraceFiles

VERDICTS = "verdicts.jsonl"
IN_MEMORY = 1024
"""Traces waiting on the judge at one time."""


@dataclass
class Judge:
    """Asks a model for each candidate's scores, and counts the verdicts that it could not read."""

    config: JudgeConfig
    mining: MineConfig
    files: TraceFiles
    counts: Counter[str] = field(default_factory=Counter)
    refused_settings: set[str] = field(default_factory=set)

    def cache_files(self, output: Path) -> list[Path]:
        reused = [Path(folder) / VERDICTS for folder in self.config.reuse]
        if absent := [path for path in reused if not path.is_file()]:
            raise CooptuneError(f"judge.reuse: {absent[0]} does not exist. Give a mined folder.")
        return [output / VERDICTS, *reused]

    def requests(
        self, candidates: Mapping[int, Candidate], cached: Container[str]
    ) -> Iterator[tuple[int, Request]]:
        model = self.config.model
        revision = host_of(model).revision
        settings = [model.load_in_4bit, self.config.max_new_tokens, *model.reply_settings]

        def key_of(prompt: str, revision: str | None) -> str:
            asked = json.dumps([model.name, revision, *settings, prompt])
            return hashlib.sha256(asked.encode()).hexdigest()

        for number, trace in self.files.fetch(candidates):
            situation, _ = prompt_and_response(trace, self.mining, self.files.columns.games)
            limit = self.config.max_characters
            self.counts["shortened"] += max(len(situation), len(trace.response)) > limit
            prompt = judge_prompt(situation, trace.response, self.mining.lexicon, limit)
            version_1 = key_of(prompt, revision and revision.partition(DETAIL)[0])
            key = version_1 if version_1 in cached else key_of(prompt, revision)
            yield (
                number,
                Request(key, user_message(prompt), 0, self.config.max_new_tokens, schema=SCHEMA),
            )

    def score(self, candidates: Mapping[int, Candidate], output: Path) -> None:
        """Fill in each candidate's scores, or leave None where the verdict is unreadable."""
        own, *reused = self.cache_files(output)
        replies = ReplyCache(own, sources=reused)
        open_ledger(output, lambda: saved_usage([own]))
        scheduler = Scheduler(replies, Meter(self.mining.budget, output))
        requests = self.requests(candidates, replies)
        with ExitStack() as stack, progress_bar("Judging", len(candidates), "traces") as bar:

            @cache
            def model() -> Model:
                """Started only if some verdict is not cached."""
                return stack.enter_context(started(self.config.model, "judge.model"))

            def work_through() -> Task[None]:
                for number, request in requests:
                    self.counts["traces"] += 1
                    try:
                        reply = replies.get(request.key) or (yield model(), request)
                    except PromptTooLong:
                        self.counts["too_long"] += 1
                        continue
                    if reply.refusal:
                        self.counts["refused"] += 1
                        continue
                    # Cut off, "10" may be "1", and a last word may have changed a score.
                    finished = not reply.cut_off or reply.text.endswith("}")
                    candidates[number].judge = read_verdict(reply.text) if finished else None
                    self.counts.update(
                        read=int(candidates[number].judge is not None),
                        unreadable=int(candidates[number].judge is None),
                        prompt_tokens=reply.prompt_tokens,
                        completion_tokens=reply.completion_tokens,
                    )

            for _ in range(IN_MEMORY):
                scheduler.start(work_through())
            scheduler.run(lambda: bar.update(self._finished() - bar.n))
            if model.cache_info().currsize:
                self.refused_settings = model().refused_settings()
        if candidates and not self.counts["read"]:
            raise CooptuneError(
                f"The judge gave no readable verdict. {' '.join(self.warnings())} Use a stronger "
                f"judge, or raise judge.max_new_tokens; its replies are in {own}."
            )

    def _finished(self) -> int:
        return sum(self.counts[name] for name in ("read", "unreadable", "too_long", "refused"))

    def warnings(self) -> list[str]:
        consequences = {
            "unreadable": "verdicts were unreadable, and those traces are dropped",
            "too_long": "traces were beyond the judge's context, and are dropped",
            "refused": "traces were refused by the judge's server, and are dropped",
            "shortened": "traces were shortened to judge.max_characters for the judge",
        }
        return [
            f"{self.counts[name]:,} of {self.counts['traces']:,} {consequence}."
            for name, consequence in consequences.items()
            if self.counts[name]
        ]
