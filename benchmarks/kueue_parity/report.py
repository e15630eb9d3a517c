"""The words for each difference, and for the whole comparison."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence

from benchmarks.kueue_parity.attribution import Difference
from benchmarks.kueue_parity.scenario import (
    Edit,
    Finish,
    Observation,
    Share,
    Step,
    Submit,
    Trace,
    name_of,
)
from muster.kube.resource import Json

TIMING = "timing alone: muster itself decides as Kueue did when events come in another order"


def verdict(difference: Difference) -> str:
    if difference.unexplained:
        return f"UNEXPLAINED: no replay gives {difference.unexplained}'s outcome"
    behaviours = ", and ".join(behaviour.value for behaviour in difference.behaviours)
    return f"Kueue {behaviours}" if behaviours else TIMING


def describe(difference: Difference, seed: int, *, in_full: bool) -> Iterator[str]:
    """In full, it has all that the step depends on: the queues, and the gangs that are alive."""
    scenario, index = difference.scenario, difference.index
    yield f"{scenario.name}, step {index + 1}: {verdict(difference)}"
    yield f"  replay: --seed {seed} --only {scenario.name.removeprefix('s')}"
    if in_full:
        yield f"  fair sharing: {'on' if scenario.fair else 'off'}"
        for queue in scenario.queues_after(index):
            if queue["kind"] != "LocalQueue" or queue["spec"]["stopPolicy"] != "None":
                yield f"  {_queue(queue)}"
        past = scenario.steps[:index]
        finished = {step.name for step in past if isinstance(step, Finish)}
        for step in past:
            if isinstance(step, Submit) and name_of(step.workload) not in finished:
                yield f"  {_workload(step.workload)}"
        if before := difference.before:
            held = (_admission(name, before.outcome.admitted[name]) for name in before.seniority)
            yield f"  admitted, the newest last: {'; '.join(held) or 'none'}"
    yield f"  step:   {_step(scenario.steps[index])}"
    yield f"  Kueue:  {_decisions(difference.kueue)}"
    yield f"  muster: {_decisions(difference.muster)}"


def summary(traces: dict[str, Trace], differences: Sequence[Difference]) -> Iterator[str]:
    ends = {difference.scenario.name: difference.index for difference in differences}
    agreed = [
        observation for name, trace in traces.items() for observation in trace[: ends.get(name)]
    ]
    decisions = Counter(text.split()[0] for observation in agreed for text in observation.decisions)
    yield f"{len(traces)} scenarios, of which {len(traces) - len(differences)} agree throughout"
    yield (
        f"{len(agreed) + len(differences)} steps compared, of which {len(agreed)} agree,"
        f" with {decisions['admit']} admissions and {decisions['evict']} evictions"
    )
    alone = Counter(verdict(each) for each in differences if len(each.behaviours) < 2)
    several = [each for each in differences if len(each.behaviours) > 1]
    in_part = Counter(
        f"Kueue {behaviour.value}" for each in several for behaviour in each.behaviours
    )
    yield f"{len(differences)} differences, of which {len(several)} have more than one cause"
    yield "alone  in part"
    for text, _ in (alone + in_part).most_common():
        yield f"{alone[text]:5}  {in_part[text]:7}  {text}"


def _step(step: Step) -> str:
    match step:
        case Submit(workload):
            return f"submit {_workload(workload)}"
        case Finish(name):
            return f"finish {name}"
        case Edit(queue):
            return f"edit {_queue(queue)}"


def _decisions(observation: Observation) -> str:
    admitted, words = observation.outcome.admitted, []
    for text in observation.decisions:
        verb, name, *_ = text.split()
        lasts = verb == "admit" and name in admitted
        words.append(f"admit {_admission(name, admitted[name])}" if lasts else text)
    if observation.outcome.endless:
        words[8:] = ["and so on, without end"]
    return "; ".join(words) or "nothing"


def _admission(name: str, shares: tuple[Share, ...]) -> str:
    parts = (f"{each.count} on {'+'.join(sorted(set(each.flavors.values())))}" for each in shares)
    return f"{name} ({', '.join(parts)})"


def _queue(queue: Json) -> str:
    spec = {key: value for key, value in queue["spec"].items() if value not in ({}, "None")}
    quotas = [
        f"{flavor['name']} {_terse(quota)}"
        for group in spec.pop("resourceGroups", ())
        for flavor in group["flavors"]
        for quota in flavor["resources"]
    ]
    return f"{queue['kind']} {name_of(queue)} {_terse(spec)} {' '.join(quotas)}".rstrip()


def _workload(workload: Json) -> str:
    spec, pod_sets = workload["spec"], []
    for pod_set in spec["podSets"]:
        pod = dict(pod_set["template"]["spec"])
        requests = pod.pop("containers")[0]["resources"]["requests"]
        least = f"{pod_set['minCount']} to " if "minCount" in pod_set else ""
        pod_sets.append(f"{least}{pod_set['count']} x {_terse(requests | pod)}")
    place = f"{name_of(workload)} in {spec['queueName']} at priority {spec['priority']}"
    return f"{place}: {', '.join(pod_sets)}"


def _terse(value: Json) -> str:
    return json.dumps(value).replace('"', "")
