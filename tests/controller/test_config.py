import math
from pathlib import Path

import msgspec
import pytest
import yaml

from muster.api.errors import BadField
from muster.cli.commands.controller import open_history
from muster.cli.errors import CommandError
from muster.controller.config import load
from muster.core.model.queues import FairSharing
from muster.core.workload.observed import Timeouts


@pytest.fixture
def loaded(tmp_path):
    def loaded(text):
        (tmp_path / "muster.yaml").write_text(text)
        return load(tmp_path / "muster.yaml")

    return loaded


def test_an_empty_file_gives_the_defaults(loaded):
    assert loaded("# nothing\n").timeouts() == load(None).timeouts() == Timeouts()
    assert load(None).fair_sharing_rules() == ()


def test_kueues_own_file_is_read_and_the_rest_of_it_named(loaded, caplog):
    settings = loaded(
        "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n"
        "health: {healthProbeBindAddress: ':8081'}\n"
        "waitForPodsReady: {timeout: 10m, recoveryTimeout: 0s, blockAdmission: true}\n"
        "fairSharing: {preemptionStrategies: [LessThanInitialShare]}\n"
        "admissionFairSharing: {usageHalfLifeTime: 1h, resourceWeights: {cpu: 0.5}}\n"
    )
    assert settings.queue_config().admission_fair_sharing.half_life == 3600
    assert settings.queue_config().admission_fair_sharing.resource_weights == {"cpu": 0.5}
    assert (settings.timeouts().to_start, settings.timeouts().to_recover) == (600, math.inf)
    assert settings.fair_sharing_rules() == (FairSharing.BELOW_INITIAL,)
    assert "health, waitForPodsReady.blockAdmission" in caplog.text


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("fairSharring: {}", "fairSharring; check the spelling"),
        ("waitForPodsReady: {timeout: soon}", "waitForPodsReady.timeout is 'soon'"),
        ("waitForPodsReady: {timeout: 30}", "waitForPodsReady.timeout"),
        ("fairSharing: {preemptionStrategies: [Greedy]}", "preemptionStrategies"),
        ("leaderElection: {leaseDuration: 1s}", "2s or more"),
        ("admissionFairSharing: {usageSamplingInterval: 0s}", "usageSamplingInterval is zero"),
        ("admissionFairSharing: {usageHalfLifeTime: -1h}", "usageHalfLifeTime is '-1h'"),
        ("admissionFairSharing: {resourceWeights: {cpu: -1}}", "resourceWeights"),
        ("history: {retention: 0s}", "history.retention is zero"),
        ("{}\n---\nkind: x", "second document"),
        ("a: [", "muster.yaml"),
    ],
)
def test_a_mistake_is_named(loaded, text, complaint):
    with pytest.raises(BadField, match=complaint):
        loaded(text)


def test_the_manual_shows_every_setting_and_its_default(loaded):
    manual = (Path(__file__).parents[2] / "docs" / "controller.md").read_text()
    example = manual.split("```yaml\n")[1].split("```")[0]
    settings = loaded(example)
    assert settings.timeouts() == load(None).timeouts()
    assert settings.timing() == load(None).timing()
    assert settings.queue_config().assumed_run_time == load(None).queue_config().assumed_run_time
    assert settings.recovery_config() == load(None).recovery_config()
    assert settings.longest_grace() == load(None).longest_grace()
    assert settings.retention() == load(None).retention()
    assert settings.lease_seconds() == load(None).lease_seconds()
    fields = {field.encode_name for field in msgspec.structs.fields(settings)}
    assert set(yaml.safe_load(example)) == fields - {"apiVersion", "kind"}


@pytest.mark.parametrize("url", ["postgres://a:b/c@/db?host=/none", "postgres:///db?password=b"])
def test_the_historys_password_is_refused_on_the_command_line(url):
    with pytest.raises(CommandError, match=r"put the URL in \$MUSTER_HISTORY_URL"):
        open_history(url, load(None))
