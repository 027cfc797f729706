"""Sentences that know which policies they speak of, so that the page can leave out those of hidden ones."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Sentence:
    words: str
    needs: Sequence[Sequence[str]] = ()
    """Groups of policies. The sentence is shown while each group has a policy that is shown."""
    otherwise: str = ""
    """What stands in its place while it is not shown."""

    @classmethod
    def of(cls, words: str, *policies: str, otherwise: str = "") -> "Sentence":
        """One that needs all of these policies."""
        return cls(words, [[policy] for policy in policies], otherwise)


@dataclass(frozen=True)
class Finding:
    """A paragraph. It has a `workload` if it is about only one."""

    heading: str
    sentences: Sequence[Sentence]
    workload: str | None = None

    @classmethod
    def of(cls, heading: str, *sentences: str, workload: str | None = None) -> "Finding":
        """One that holds whichever policies are shown."""
        return cls(heading, list(map(Sentence, sentences)), workload)

    def __str__(self) -> str:
        return f"{self.heading}: " * bool(self.heading) + " ".join(it.words for it in self.sentences)
