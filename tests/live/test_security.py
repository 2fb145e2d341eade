"""TLS and SASL, on a broker that has a listener for each."""

import asyncio
import subprocess
from typing import NamedTuple

import pytest

from deploy.local_broker import free_port
from streams.cli.main import COMMANDS, main
from streams.client import IdentityMap
from streams.kafka.cluster import Cluster
from streams.kafka.options import KafkaOptions
from streams.kafka.topics import STAGES
from tests.live.processes import own_broker, run, until
from tests.support.clicks import click, write_log

USER, PASSWORD = "stitch", "pass-7c1f9e"
LISTENERS = ("SSL", "SASL_SSL", "SASL_PLAINTEXT")
MODULE = "org.apache.kafka.common.security"


class Secured(NamedTuple):
    ports: dict[str, int]
    files: dict[str, str]


def certificate(folder, name, *more):
    key, cert = folder / f"{name}.key", folder / f"{name}.crt"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2", "-subj", f"/CN={name}"]
    subprocess.run([*command, "-keyout", key, "-out", cert, *more], check=True, capture_output=True)
    (folder / f"{name}.pem").write_text(key.read_text() + cert.read_text())


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    folder, ports = tmp_path_factory.mktemp("secured"), {name: free_port() for name in LISTENERS}
    certificate(folder, "ca", "-addext", "keyUsage=keyCertSign")
    signed = ["-CA", folder / "ca.crt", "-CAkey", folder / "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    certificate(folder, "broker", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    certificate(folder, "client", *signed)
    (folder / "password").write_text(PASSWORD + "\n")
    scram = f"{MODULE}.scram.ScramLoginModule required;"
    overrides = {
        "listeners": ",".join(f"{name}://127.0.0.1:{port}" for name, port in ports.items()),
        "listener.security.protocol.map": ",".join(
            ["CONTROLLER:PLAINTEXT", *(f"{name}:{name}" for name in ("PLAINTEXT", *LISTENERS))]
        ),
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "ca.crt",
        "listener.name.ssl.ssl.client.auth": "required",
        "listener.name.sasl_ssl.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": scram,
        "listener.name.sasl_ssl.plain.sasl.jaas.config": (
            f'{MODULE}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
        ),
        "listener.name.sasl_plaintext.sasl.enabled.mechanisms": "SCRAM-SHA-256",
        "listener.name.sasl_plaintext.scram-sha-256.sasl.jaas.config": scram,
    }
    users = [f"--add-scram=SCRAM-SHA-{bits}=[name={USER},password={PASSWORD}]" for bits in (256, 512)]
    with own_broker(folder / "kafka", overrides, users):
        yield Secured(ports, {path.name: str(path) for path in folder.iterdir()})


def settings_for(secured, way):
    files, login = secured.files, {"sasl_user": USER, "sasl_password_file": secured.files["password"]}
    listener, settings = {
        "certificate": ("SSL", {"tls_cert": files["client.crt"], "tls_key": files["client.key"]}),
        "plain": ("SASL_SSL", {"sasl_user": USER, "sasl_password": PASSWORD}),
        "scram": ("SASL_SSL", login | {"sasl_mechanism": "SCRAM-SHA-512"}),
        "scram without TLS": (
            "SASL_PLAINTEXT",
            login | {"sasl_mechanism": "SCRAM-SHA-256", "security_protocol": "SASL_PLAINTEXT", "tls_ca": ""},
        ),
    }[way]
    place = {"broker": f"127.0.0.1:{secured.ports[listener]}", "prefix": way.replace(" ", "-")}
    return place | {"tls_ca": files["ca.crt"]} | settings


def export(monkeypatch, settings):
    for name, value in settings.items():
        monkeypatch.setenv(f"STITCH_{name.upper()}", value)


@pytest.mark.parametrize("way", ["certificate", "plain", "scram", "scram without TLS"])
def test_clicks_become_identities_over_each_way_to_connect(secured, way, processes, tmp_path, monkeypatch, capfd):
    settings = settings_for(secured, way)
    export(monkeypatch, settings)
    kafka, people = KafkaOptions(**settings), IdentityMap()
    log = write_log(tmp_path / "log.jsonl", [click(visitor, user_id="account-1") for visitor in "ab"])
    assert main(["publish", str(log)]) == 0
    export(monkeypatch, {"model": "logins-only", "profile_partitions": "1", "state_dir": str(tmp_path / "state")})
    worker = processes.start("streams", "worker")

    async def scenario():
        await until(lambda: "graph-0" in processes.held(worker))
        async with Cluster.connect(kafka) as cluster:
            await cluster.catch_up(STAGES)
        await people.follow(kafka, to_end=True)
        assert await asyncio.to_thread(main, ["tail", "--to-end"]) == 0

    run(processes.alive_during(scenario()))
    assert people.members(people.get("a").identity_id) == {"a", "b"}
    assert processes.stop(worker) == 0
    printed = "".join(capfd.readouterr())
    assert '"user_id":"account-1"' in printed
    assert PASSWORD not in printed + processes.log(worker) + repr(kafka)


@pytest.mark.parametrize(
    ("way", "wrong", "advice"),
    [
        ("plain", {"sasl_password": "wrong-" + PASSWORD}, "refused the login"),
        ("scram", {"sasl_user": "nobody"}, "refused the login"),
        ("scram", {"sasl_mechanism": "scram-sha-256"}, "Check --sasl-mechanism"),
        ("plain", {"sasl_password": ""}, "Set STITCH_SASL_PASSWORD"),
        ("plain", {"tls_ca": ""}, "Name its authority with --tls-ca"),
        ("plain", {"tls_ca": __file__}, "no readable PEM certificate"),
        ("plain", {"security_protocol": "plaintext"}, "uses no TLS"),
        ("plain", {"sasl_user": ""}, "--sasl-user"),
        ("certificate", {"tls_cert": "", "tls_key": ""}, "--tls-cert"),
        ("certificate", {"tls_cert": "", "tls_key": "", "tls_ca": ""}, "If it needs TLS"),
        ("certificate", {"tls_key": __file__}, "unencrypted key"),
    ],
)
def test_a_wrong_setting_is_named_and_the_password_is_not(secured, way, wrong, advice, monkeypatch, capfd):
    export(monkeypatch, settings_for(secured, way) | wrong)
    assert main(["tail", "--to-end"]) == 2
    printed = "".join(capfd.readouterr())
    assert advice in printed
    assert PASSWORD not in printed
    assert len(printed.splitlines()) == 1


def test_a_certificate_for_another_name_is_refused(secured, monkeypatch, capfd):
    export(monkeypatch, settings_for(secured, "plain") | {"broker": f"localhost:{secured.ports['SASL_SSL']}"})
    assert main(["tail", "--to-end"]) == 2
    assert "Hostname mismatch" in capfd.readouterr().err


@pytest.mark.parametrize("name", [name for name, command in COMMANDS.items() if KafkaOptions in command.declarations])
def test_no_command_takes_the_password_as_a_flag(name, capsys):
    with pytest.raises(SystemExit):
        main([name, "--help"])
    assert "--sasl-password " not in capsys.readouterr().out
