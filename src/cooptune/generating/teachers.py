"""Finding the scripted teachers that a name stands for, and checking what they answer."""

import runpy
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from cooptune._core.errors import CooptuneError, unknown
from cooptune._core.storage.files import sha256
from cooptune.generating.scripted import grudge, reciprocal
from cooptune.generating.situations import Situation
from cooptune.models.config import ModelConfig

BUNDLED = {"reciprocal": reciprocal, "grudge": grudge}


@dataclass(frozen=True)
class ScriptedTeacher:
    """A function that writes the reasoning for a situation, in a model's place."""

    name: str
    """Without any folder, since it goes into traces and cards."""
    function: Callable[[Situation], object]
    digest: str
    """Of its file, if it is the user's, so that an edited teacher does not extend an old set."""

    def answer(self, situation: Situation) -> tuple[str, list[tuple[str, str]]]:
        """Its reply, and the named steps that the reply is made of, if it gave any."""
        try:
            said = self.function(situation)
        except (Exception, SystemExit) as error:
            raise CooptuneError(
                f"The teacher {self.name} failed with {type(error).__name__}: {error}. Mend it, "
                "and use a new folder if this one already holds traces."
            ) from error
        if isinstance(said, str):
            return said.strip(), []
        if not isinstance(said, Mapping) or not all(isinstance(v, str) for v in said.values()):
            raise CooptuneError(
                f"The teacher {self.name} must return its reply as text, or as a dict from each "
                f"step's name to its text. It returned {said!r:.80}."
            )
        steps = [(str(name), text.strip()) for name, text in said.items() if text.strip()]
        return "\n".join(text for _, text in steps), steps


def scripted_names(teacher: ModelConfig) -> list[str]:
    """The teachers in its name, without loading any. None if it names a model."""
    if teacher.base_url or teacher.is_loaded:
        return []
    if Path(teacher.name.rpartition(":")[0]).is_file():  # Its path may hold a comma.
        return [teacher.name]
    names = [name.strip() for name in teacher.name.split(",") if name.strip()]
    if all(name in BUNDLED or ".py:" in name or name.endswith(".py") for name in names):
        return names
    for name in names:
        if name not in BUNDLED and _looks_scripted(name) and not Path(name).exists():
            raise CooptuneError(unknown("teacher", name, BUNDLED) + " Or give FILE.py:FUNCTION.")
    return []


def own_teachers(teacher: ModelConfig) -> list[str]:
    """The teachers in this setting that are Python files of the user's."""
    return [name for name in scripted_names(teacher) if ".py" in name]


def _looks_scripted(name: str) -> bool:
    return ":" in name or bool(get_close_matches(name, BUNDLED))  # No Hub id has a colon.


def teacher_digest(name: str) -> str:
    """What a folder knows a teacher by: a bundled one's name, or the hash of the user's file."""
    if name in BUNDLED:
        return name
    if not (file := name.rpartition(":")[0]).endswith(".py"):
        raise CooptuneError(f"teacher: name the function too, as {name}:FUNCTION.")
    return sha256(Path(file))


def load_teacher(name: str) -> ScriptedTeacher:
    """A bundled teacher, or the user's. That runs the user's file."""
    digest = teacher_digest(name)
    if name in BUNDLED:
        return ScriptedTeacher(name, BUNDLED[name], digest)
    file, _, function = name.rpartition(":")
    folder = str(Path(file).resolve().parent)
    sys.path.insert(0, folder)  # As for any script, so that it can import the files beside it.
    try:
        defined = runpy.run_path(file)
    except (Exception, SystemExit) as error:
        raise CooptuneError(
            f"teacher: {file} failed with {type(error).__name__}: {error}."
        ) from error
    finally:
        sys.path.remove(folder)
    if not callable(defined.get(function)):
        functions = (key for key, value in defined.items() if callable(value))
        raise CooptuneError(f"{file}: {unknown('function', function, functions)}")
    return ScriptedTeacher(f"{Path(file).name}:{function}", defined[function], digest)
