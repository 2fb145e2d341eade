"""The files in deploy/ agree with the program, and pass their own tools where those are installed."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest
import yaml

from streams.cli.main import COMMANDS
from streams.worker.monitor import Monitor

ROOT = Path(__file__).parents[2]
MONITORING = ROOT / "deploy" / "monitoring"


def tool(name, *arguments):
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed.")
    done = subprocess.run([name, *map(str, arguments)], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def dashboard_queries():
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    return [target["expr"] for panel in panels for target in panel["targets"]]


def test_every_variable_is_a_setting_of_the_worker():
    names = {field.metadata["name"] for kind in COMMANDS["worker"].all_declarations for field in fields(kind)}
    paths = [*(ROOT / "deploy" / "kubernetes").iterdir(), ROOT / "deploy" / "Dockerfile", ROOT / "docker-compose.yml"]
    used = set(re.findall(r"STITCH_([A-Z_]+)", "".join(path.read_text() for path in paths)))
    assert {"broker", "model"} <= {name.lower().replace("_", "-") for name in used} <= names


def test_the_manual_lists_every_metric_and_the_queries_use_no_other():
    exposed = set(re.findall(r"# TYPE (stitch_\w+(?<!_created)) ", Monitor(None, None).metrics().decode()))
    assert set(re.findall(r"stitch_[a-z_]+", (ROOT / "docs" / "api.md").read_text())) == exposed
    queries = " ".join([*dashboard_queries(), (MONITORING / "alerts.yml").read_text()])
    assert {name.removesuffix("_bucket") for name in re.findall(r"stitch_\w+", queries)} == exposed


def test_the_alerts_fire_when_they_should():
    tool("promtool", "check", "config", "--syntax-only", MONITORING / "prometheus.yml")
    tool("promtool", "test", "rules", MONITORING / "alerts.test.yml")


def test_the_dashboards_queries_are_promql(tmp_path):
    rules = [{"record": f"panel:{number}", "expr": query} for number, query in enumerate(dashboard_queries())]
    (tmp_path / "rules.yml").write_text(yaml.safe_dump({"groups": [{"name": "dashboard", "rules": rules}]}))
    assert f"{len(rules)} rules found" in tool("promtool", "check", "rules", tmp_path / "rules.yml")


def test_the_manifests_build_and_run_as_the_images_user():
    built = {it["kind"]: it for it in yaml.safe_load_all(tool("kubectl", "kustomize", "deploy/kubernetes"))}
    user = built["StatefulSet"]["spec"]["template"]["spec"]["securityContext"]["runAsUser"]
    assert user > 0
    assert f"\nUSER {user}:" in (ROOT / "deploy" / "Dockerfile").read_text()


def test_the_compose_file_publishes_ports_on_loopback_only():
    services = yaml.safe_load(tool("docker-compose", "config"))["services"].values()
    assert {port["host_ip"] for service in services for port in service.get("ports", ())} == {"127.0.0.1"}


def test_the_compose_file_publishes_the_api_with_the_token_that_it_needs():
    worker = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]["worker"]
    assert (worker["ports"], worker["environment"]["STITCH_HTTP"]) == (["127.0.0.1:6066:6066"], "0.0.0.0:6066")
    assert re.fullmatch(r"\$\{STITCH_TOKEN:-\S+\}", worker["environment"]["STITCH_TOKEN"])


def test_the_entrypoint_takes_each_builds_compiled_code_once_and_deletes_nothing_else(tmp_path):
    built, cache, folder = tmp_path / "built", tmp_path / "cache", "base_" + "0" * 40
    places = {"BUILT_CACHE_DIR": built, "NUMBA_CACHE_DIR": cache, "PATH": f"{Path(sys.executable).parent}:{os.defpath}"}

    def start():
        assert b"compile" in subprocess.check_output([ROOT / "deploy" / "entrypoint.sh", "--help"], env=places)
        return {path.name: path.read_text() for path in cache.rglob("*") if path.is_file()}

    (built / folder).mkdir(parents=True)
    (built / folder / "loop").write_text("old")
    (built / "build").write_text("1")
    assert start() == {"build": "1", "loop": "old"}
    (cache / folder / "compiled later").touch()
    (cache / "notes").touch()
    assert "compiled later" in start()
    (built / folder / "loop").write_text("new")
    (built / "build").write_text("2")
    assert start() == {"build": "2", "loop": "new", "notes": ""}
