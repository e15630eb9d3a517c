"""kube-scheduler's filters for one pod at a time, written plainly, and brute force on them."""

from collections import Counter
from functools import cache


class Oracle:
    """`nodes` is by name, `others` are the pods on them, and a placement is (role, node) pairs."""

    def __init__(self, nodes, others, roles):
        self.nodes, self.others = nodes, others
        self.roles = {role.role: role for role in roles}
        self._order_matters = any(r.constraints.affinity or r.constraints.spread for r in roles)

    def placements(self):
        """Every whole placement that some order of the pods leads to."""
        states = {()}
        for _ in range(sum(role.count for role in self.roles.values())):
            states = {
                tuple(sorted((*state, (name, node))))
                for state in states
                for name in self._may_come_next(state)
                for node in self.nodes_for(name, state)
            }
        return states

    def is_reachable(self, placement):
        @cache
        def reachable(state):
            return not state or any(
                self._passes(*pod, rest := state[:n] + state[n + 1 :]) and reachable(rest)
                for n, pod in enumerate(state)
            )

        return reachable(tuple(sorted(placement)))

    def nodes_for(self, name, placement):
        """The nodes that one more pod of this role may go to."""
        return [node for node in self.nodes if self._passes(name, node, placement)]

    def is_sure(self, placement):
        """Whether no order of the pods leaves one whose affinity is never met."""

        @cache
        def completes(state):
            left = Counter(placement) - Counter(state)
            ready = [p for p in left if self._is_attracted(self.roles[p[0]], p[1], state)]
            after = (tuple(sorted((*state, pod))) for pod in ready)
            return not left or (bool(ready) and all(map(completes, after)))

        return completes(())

    def _may_come_next(self, state):
        placed, roles = Counter(name for name, _ in state), self.roles.values()
        left = [role.role for role in roles if placed[role.role] < role.count]
        return left if self._order_matters else left[:1]

    def _pods(self, state):
        return [(p, p.node) for p in self.others] + [(self.roles[r], node) for r, node in state]

    def _passes(self, name, node, state):
        role, pods = self.roles[name], self._pods(state)
        here = [pod for pod, where in pods if where == node]
        ports = [port for pod in here for port in pod.constraints.ports]
        return (
            self.nodes[node].usable
            and role.accepts(self.nodes[node])
            and all(
                amount + sum(pod.per_pod[r] for pod in here) <= self.nodes[node].allocatable[r]
                for r, amount in role.per_pod.items()
                if amount
            )
            and not any(a.clashes(b) for a in role.constraints.ports for b in ports)
            and not any(
                self._together(term, node, where) and _selects(term, other)
                for pod, where in pods
                for owner, other in ((role, pod), (pod, role))
                for term in owner.constraints.anti_affinity
            )
            and self._is_attracted(role, node, state)
            and all(self._is_spread(role, each, node, pods) for each in role.constraints.spread)
        )

    def _together(self, term, a, b):
        here, there = (self.nodes[each].labels.get(term.topology_key) for each in (a, b))
        return here is not None and here == there

    def _is_attracted(self, role, node, state):
        terms = role.constraints.affinity
        hosts = [on for pod, on in self._pods(state) if all(_selects(t, pod) for t in terms)]
        if all(any(self._together(term, node, on) for on in hosts) for term in terms):
            return True
        is_first = not any(self._together(term, on, on) for term in terms for on in hosts)
        return is_first and all(_selects(t, role) and self._together(t, node, node) for t in terms)

    def _is_spread(self, role, spread, node, pods):
        keys = {each.term.topology_key for each in role.constraints.spread}
        domains = {
            name: each.labels[spread.term.topology_key]
            for name, each in self.nodes.items()
            if keys <= each.labels.keys()
            and not (spread.honors_taints and role.untolerated_taint(each))
            and (
                spread.node_terms is None
                or (
                    role.node_labels.items() <= each.labels.items()
                    and any(term.matches(each.labels) for term in spread.node_terms)
                )
            )
        }
        counts = dict.fromkeys(domains.values(), 0)
        for pod, where in pods if spread.term.selector.requirements else ():
            if where in domains and _selects(spread.term, pod) and not pod.terminating:
                counts[domains[where]] += 1
        if node not in domains:
            return False
        least = min(counts.values()) if len(counts) >= spread.min_domains else 0
        return counts[domains[node]] + _selects(spread.term, role) - least <= spread.max_skew


def _selects(term, pod):
    return term.matches(pod.namespace, {}, pod.labels)
