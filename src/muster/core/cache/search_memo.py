"""Remembering what a search concluded, by the questions that it asked on its way.

A search that is given the same answers asks the same next question, and so comes to the same end.
Its past runs thus form a tree, and walking down that costs only the questions.
"""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar, cast

MOST_RESULTS = 128

Question = TypeVar("Question", bound=Hashable)
Answer = TypeVar("Answer", bound=Hashable)
Result = TypeVar("Result")


class _Fork(NamedTuple):
    question: Any
    by_answer: dict[Hashable, object]  # another fork, or a result


class SearchMemo:
    def __init__(self) -> None:
        self._by_case: dict[Hashable, object] = {}
        self._count = 0

    def follow(
        self,
        case: Hashable,
        ask: Callable[[Question], Answer],
        search: Callable[[Callable[[Question], Answer]], Result],
    ) -> Result:
        """What `search(ask)` gives. All else that it depends on must be in `case`."""
        answers: dict[Question, Answer] = {}
        step = self._by_case.get(case)
        while isinstance(step, _Fork):
            answer = answers[step.question] = ask(step.question)
            step = step.by_answer.get(answer)
        if step is not None:
            return cast(Result, step)

        def noting(question: Question) -> Answer:
            if question not in answers:
                answers[question] = ask(question)
            return answers[question]

        result = search(noting)
        self._note(case, answers, result)
        return result

    def _note(self, case: Hashable, answers: dict[Question, Answer], result: object) -> None:
        if self._count == MOST_RESULTS:
            self._by_case, self._count = {}, 0
        self._count += 1
        branches, key = self._by_case, case
        for question, answer in answers.items():
            fork = cast(_Fork, branches.setdefault(key, _Fork(question, {})))
            branches, key = fork.by_answer, answer
        branches[key] = result
