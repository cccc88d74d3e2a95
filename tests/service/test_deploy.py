"""The deployment files, checked without a Docker engine."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import yaml

from tests.service.processes import COMMAND, environment, eventually, program
from tests.service.roads import scatter

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
SECRETS = {"GEOCLUSTER_API_KEY": "one", "GEOCLUSTER_QUERY_KEY": "two", "GRAFANA_PASSWORD": "three"}


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def instruction(name):
    """The arguments of the Dockerfile's last instruction of this name."""
    return re.findall(rf"^{name} (.*)", (ROOT / "Dockerfile").read_text().replace("\\\n", ""), re.MULTILINE)[-1]


def test_compose_publishes_only_on_loopback_and_has_no_password_of_its_own():
    command = [program("docker-compose"), "--env-file", os.devnull, "--profile", "gpu", "config"]
    bare = {"PATH": os.environ["PATH"]}
    services = yaml.safe_load(run(*command, cwd=ROOT, env=bare | SECRETS))["services"]
    assert set(services) == {"server", "worker", "server-gpu", "worker-gpu", "redis", "prometheus", "grafana"}
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", [])} == {"127.0.0.1"}
    mounts = [mount for each in services.values() for mount in each.get("volumes", []) if mount["type"] == "bind"]
    assert all(Path(mount["source"]).is_file() for mount in mounts)
    for secret in SECRETS:
        result = subprocess.run(command, cwd=ROOT, env=bare | SECRETS | {secret: ""}, capture_output=True, text=True)
        assert result.returncode
        assert secret in result.stderr


def test_the_alert_rules_fire_when_they_should():
    assert "SUCCESS" in run(program("promtool"), "test", "rules", DEPLOY / "alerts.test.yml")


def test_the_images_command_needs_a_key_and_its_health_check_tells_up_from_down(launch):
    variables = dict(pair.split("=") for pair in instruction("ENV").split() if pair.startswith("GEOCLUSTER"))
    variables = environment() | variables | {"GEOCLUSTER_MODELS": str(launch.models)}
    variables["GEOCLUSTER_PORT"] = port = str(launch.reserve_port())
    assert json.loads(instruction("ENTRYPOINT")) + json.loads(instruction("CMD")) == ["geocluster", "serve"]
    assert instruction("USER") not in ("0", "root")
    assert "API_KEY" in subprocess.run([*COMMAND, "serve"], env=variables, capture_output=True, text=True).stderr

    check = [sys.executable, *json.loads(instruction("HEALTHCHECK").partition("CMD")[2])[1:]]
    assert subprocess.run(check, env=variables, capture_output=True).returncode == 1
    launch.server(port=port, api_key="key")
    run(*check, env=variables)


def test_prometheus_scrapes_a_server_and_has_data_for_every_panel_and_alert(launch, roads):
    prometheus, promtool = program("prometheus"), program("promtool")
    roads.publish(launch.models, "roads")
    server = launch.server(api_key="one", query_key="two", redis=launch.redis().url)
    server.query("roads", scatter(5))
    assert server.http.delete("/index/roads/shapes/0-1").is_success
    metrics = server.http.get("/metrics").text
    run(promtool, "check", "metrics", input=metrics)
    assert set(re.findall(r"geocluster_\w+", (DEPLOY / "alerts.yml").read_text())) <= set(re.findall(r"\w+", metrics))

    (key := launch.folder / "key").write_text("two")
    shutil.copy(DEPLOY / "alerts.yml", launch.folder)
    text = (DEPLOY / "prometheus.yml").read_text().replace("/run/secrets/query_key", str(key))
    (file := launch.folder / "prometheus.yml").write_text(text)
    run(promtool, "check", "config", file)
    config = yaml.safe_load(text)
    del config["scrape_configs"][0]["dns_sd_configs"]
    config["scrape_configs"][0]["static_configs"] = [{"targets": [f"127.0.0.1:{server.port}"]}]
    config["global"]["scrape_interval"] = "1s"
    file.write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{launch.reserve_port()}"
    options = [
        f"--config.file={file}",
        f"--web.listen-address={address}",
        f"--storage.tsdb.path={launch.folder}/data",
    ]
    scraper = launch.process([prometheus, *options], "prometheus")

    def has_data(expression):
        scraper.assert_running()
        with suppress(httpx.ConnectError):
            response = http.get("/api/v1/query", params={"query": expression})
            assert response.status_code in (200, 503), response.text
            return response.is_success and response.json()["data"]["result"]
        return False

    with httpx.Client(base_url=f"http://{address}", trust_env=False, timeout=60) as http:
        eventually(lambda: has_data("geocluster_edit_seconds_count"), 120)
        # A rate needs an edit after the first scrape.
        assert server.http.delete("/index/roads/shapes/0-2").is_success
        eventually(lambda: has_data("rate(geocluster_edit_seconds_count[1m]) > 0"), 120)
        for panel in json.loads((DEPLOY / "grafana" / "dashboard.json").read_text())["panels"]:
            for target in panel["targets"]:
                eventually(lambda target=target: has_data(target["expr"]), 120)
