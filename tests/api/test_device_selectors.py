"""The CEL of device selectors."""

import pytest

from muster.api.devices.selectors import CelSelector
from muster.core.model.device_selector import (
    DeviceId,
    DeviceProperties,
    NotModelled,
    SelectorError,
    Version,
)


def card(**changed):
    own = {"model": "H100 SXM", "index": 3, "healthy": True, "driver": Version("2.1.0-rc.1")}
    attributes = {f"gpu/{name}": value for name, value in (own | changed).items()}
    return DeviceProperties(
        DeviceId("gpu", "pool", "card"), attributes, {"gpu/memory": 2**40 * 1000}
    )


def selector(text):
    return CelSelector(text.replace("$", 'device.attributes["gpu"]'))


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ('device.driver == "gpu" && $.healthy // a comment', True),
        ("$.model in ['A100', 'H100']", False),
        ("$.model.lowerAscii().matches('^.*h100.*')", True),
        ("$['model'].startsWith('H1') && !$.model.contains('PCIe')", True),
        ("$.index % 2 == 1 && $.index > -1 ? true : false", True),
        ("$.healthy == 1", False),
        ("device.capacity['gpu'].memory.compareTo(quantity('1Ti')) >= 0", True),
        ("device.capacity['gpu'].memory.isGreaterThan(quantity('1Ti'))", False),
        ("$.driver.isLessThan(semver('2.1.0')) && $.driver.major() == 2", True),
        ("$.driver.isGreaterThan(semver('2.1.0-rc.10'))", False),
        ("cel.bind(g, $, g.healthy && g.index == 3)", True),
        ("has($.none) || 'none' in $ || has(device.attributes['other'].model)", False),
        ("$.?none.orValue(7) == 7", True),
        ("[1, 3].exists(n, n == $.index)", True),
        ("$.none == 1 || $.healthy", True),
        ("$.none == 1 && !$.healthy", False),
        ("$.none != 1", SelectorError),
        ("$['none'] == 1", SelectorError),
        ("!$.none", SelectorError),
        ("$.model > 1", SelectorError),
        ("$.index", SelectorError),
        ("$.model.split(' ')[0] == 'H100'", NotModelled),
        ("sets.contains([1], [1])", NotModelled),
        ("$.index < 3.5", NotModelled),
        ("$.model.matches('(.*)*x')", False),
        ("$.model.matches('(')", NotModelled),
        ("cel.bind(a, 'x' + 'x', a == a)", NotModelled),
        ("$.all(a, $.all(b, $.all(c, true)))", NotModelled),
        pytest.param("(" * 3000 + "true" + ")" * 3000, NotModelled, id="deep"),
        ("$.index ==", NotModelled),
    ],
)
def test_what_a_selector_makes_of_a_device(text, result):
    if isinstance(result, bool):
        assert selector(text).matches(card()) is result
    else:
        with pytest.raises(result):
            selector(text).matches(card())


@pytest.mark.parametrize(
    ("text", "reads_index"),
    [
        ("device.driver == 'gpu'", False),
        ("$.model in ['a', 'b']", False),
        ("$['index'] == 1", True),
        ("$['\\x69ndex'] == 1", True),
        ("$[$.model] == 1", True),
        ("$.exists(name, $[name] == 1)", True),
    ],
)
def test_devices_are_told_apart_only_by_what_a_selector_may_read(text, reads_index):
    inputs = selector(text).inputs
    assert (inputs(card(index=1)) != inputs(card(index=2))) is reads_index
