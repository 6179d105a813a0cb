"""The errors that bad input raises. Numerical trouble is never one: it is a per-problem status."""

import difflib
from collections.abc import Iterable


class RobokitError(Exception):
    """Base of every error that this package raises on purpose."""

    # `SolverClient` sets these two.
    can_resend = False  # whether the same request may work later, and is safe to send again
    last_number: int | None = None  # of the live graph whose operation was refused


class InputError(RobokitError, ValueError):
    """A problem, file or robot description that cannot be used."""


class OptionError(RobokitError, ValueError):
    """An unknown option, a value outside its range, or a combination that cannot run."""


class BackendError(RobokitError, RuntimeError):
    """A backend that cannot load, lacks its device, or ran out of memory."""


class NodeError(RobokitError, RuntimeError):
    """A solver node that is absent, refused a request, or did not answer."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> str:
    """Describe a misspelt name, with all the valid ones if they are few and the nearest if not."""
    names = list(known)
    if len(names) <= 8:
        return f"unknown {kind} {name!r}; known: {', '.join(names) or 'none'}"
    nearest = difflib.get_close_matches(name, names, n=3, cutoff=0.0)
    return f"unknown {kind} {name!r}; nearest: {', '.join(nearest)}"
