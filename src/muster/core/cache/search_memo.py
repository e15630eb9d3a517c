"""Memoizing the flavor search, whose inputs are known only as it asks for them.

The search learns the current usage by asking how well one need after another fits. Given the same
answers, it asks the same next question and comes to the same result. So its past runs form a
decision tree, and walking down that tree costs only the questions.

Measured in CPU time, with both ways run at every call, on the cases of `benchmarks.scale` with 250
nodes, 50 queues and 5,000 waiting gangs: a search takes a third of the time, or two thirds where
queues preempt. That saves 6 to 11% of all scheduling time, and 23% with four flavors in each queue.
"""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar, cast

MOST_RESULTS = 128  # then the memo starts again from nothing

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
        """The result of `search(ask)`. Everything else that it depends on must be in `case`."""
        answers: dict[Question, Answer] = {}
        step = self._by_case.get(case)
        while isinstance(step, _Fork):
            answer = answers[step.question] = ask(step.question)
            step = step.by_answer.get(answer)
        if step is not None:
            return cast(Result, step)

        def recording(question: Question) -> Answer:
            if question not in answers:
                answers[question] = ask(question)
            return answers[question]

        result = search(recording)
        self._store(case, answers, result)
        return result

    def _store(self, case: Hashable, answers: dict[Question, Answer], result: object) -> None:
        if self._count == MOST_RESULTS:
            self._by_case, self._count = {}, 0
        self._count += 1
        branches, key = self._by_case, case
        for question, answer in answers.items():
            fork = cast(_Fork, branches.setdefault(key, _Fork(question, {})))
            branches, key = fork.by_answer, answer
        branches[key] = result
