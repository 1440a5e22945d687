"""Credentials, gateways and clouds, on loopback and with dummy credentials."""

import re
import sys
import types

import pytest

from pytest_plugineval import UsageError
from pytest_plugineval.llm import models
from pytest_plugineval.llm.connection import connect
from tests.harness import JUDGED, KEY, call

BEDROCK = {"CLAUDE_CODE_USE_BEDROCK": "1"}
CLOUDS = {
    "AsyncAnthropicBedrock": BEDROCK | {"AWS_REGION": "eu-west-1"},
    "AsyncAnthropicVertex": {"CLAUDE_CODE_USE_VERTEX": "true", "ANTHROPIC_VERTEX_PROJECT_ID": "p"},
    "AsyncAnthropicFoundry": {
        "CLAUDE_CODE_USE_FOUNDRY": "1",
        "ANTHROPIC_FOUNDRY_API_KEY": "dummy",
        "ANTHROPIC_FOUNDRY_RESOURCE": "dummy",
    },
    "AsyncAnthropic": {"CLAUDE_CODE_USE_BEDROCK": "0", "ANTHROPIC_AUTH_TOKEN": "dummy"},
}


def header(project, name):
    found = re.search(rf"(?im)^{name}: (.*)\r$", project.api.heads[0])
    return found and found[1]


@pytest.fixture
def bedrock(project, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("HOME", str(project.home))
    del project.env["ANTHROPIC_API_KEY"]
    project.env |= BEDROCK | {"ANTHROPIC_BEDROCK_BASE_URL": project.api.url}
    project.case(graders=[JUDGED])
    project.says(call("Glob", pattern="*"), "ZORB")
    return project


@pytest.mark.parametrize("kind", CLOUDS)
def test_claude_codes_variables_choose_the_client(monkeypatch, kind):
    """Only the choice: nothing is sent, so the clouds' own libraries are not needed."""
    for name in ("boto3", "google", "google.auth"):
        monkeypatch.setitem(sys.modules, name, types.ModuleType(name))
    assert type(connect(CLOUDS[kind])).__name__ == kind


def test_a_cloud_that_is_not_set_up_says_so(monkeypatch):
    monkeypatch.setitem(sys.modules, "botocore", None)
    with pytest.raises(UsageError, match="the extra `bedrock`"):
        connect(CLOUDS["AsyncAnthropicBedrock"])
    with pytest.raises(UsageError, match="foundry is not set up"):
        connect({"CLAUDE_CODE_USE_FOUNDRY": "1"})


@pytest.mark.parametrize(
    ("environ", "message"),
    [
        ({"ANTHROPIC_BASE_URL": "localhost:1"}, "must start with"),
        ({"ANTHROPIC_API_KEY": "dum\nmy"}, "copy it again"),
        ({"ANTHROPIC_API_KEY": "\u201cdummy\u201d"}, "copy it again"),
        ({"ANTHROPIC_WORKSPACE_ID": "\u201cw\u201d"}, "ANTHROPIC_WORKSPACE_ID holds"),
        ({"ANTHROPIC_CUSTOM_HEADERS": "no colon"}, "Name: value"),
        ({"NODE_EXTRA_CA_CERTS": __file__}, "must name a PEM file"),
        ({"CLAUDE_CODE_CLIENT_CERT": __file__}, "must name a PEM certificate"),
    ],
)
def test_a_mistyped_setting_is_refused_at_once(environ, message):
    with pytest.raises(UsageError, match=message):
        connect({"ANTHROPIC_API_KEY": "dummy"} | environ)


@pytest.mark.parametrize(
    ("key", "token"), [(KEY, None), (None, "dummy-token"), (KEY, "dummy-token")]
)
def test_a_key_goes_in_x_api_key_and_a_token_is_a_bearer(project, key, token):
    project.env |= {"ANTHROPIC_API_KEY": key or "", "ANTHROPIC_AUTH_TOKEN": token or ""}
    project.case()
    project.says("ZORB")
    assert project.one().passed
    assert header(project, "x-api-key") == key
    assert header(project, "authorization") == (token and f"Bearer {token}")


def test_the_workspace_and_custom_headers_are_sent(project):
    project.env["ANTHROPIC_WORKSPACE_ID"] = "wrkspc_1"
    project.env["ANTHROPIC_CUSTOM_HEADERS"] = "X-Team: docs\r\n\r\nX-Route:a:b\n"
    project.case()
    project.says("ZORB")
    assert project.one().passed
    assert header(project, "anthropic-workspace-id") == "wrkspc_1"
    assert header(project, "x-team") == "docs"
    assert header(project, "x-route") == "a:b"


@pytest.mark.parametrize("model", ["sonnet", "claude-sonnet-4-6", "claude-haiku-4-5"])
def test_old_and_new_models_run_on_bedrock(bedrock, model):
    bedrock.env["AWS_BEARER_TOKEN_BEDROCK"] = "dummy-bearer"
    assert bedrock.one(model=model).passed
    assert not bedrock.api.faults
    assert header(bedrock, "authorization") == "Bearer dummy-bearer"


def test_bedrock_is_signed_for_the_profiles_region(bedrock):
    pytest.importorskip("boto3")
    (bedrock.home / ".aws").mkdir()
    (bedrock.home / ".aws/config").write_text("[profile work]\nregion = eu-central-1\n")
    bedrock.env |= {"AWS_PROFILE": "work"}
    bedrock.env |= {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy"}
    assert bedrock.one(model="claude-sonnet-4-6").passed
    assert "/eu-central-1/bedrock/" in header(bedrock, "authorization")
    assert bedrock.api.requests[0]["model"] == "eu.anthropic.claude-sonnet-4-6"


def test_a_gateway_to_bedrock_gets_no_signature_and_no_search_is_offered(bedrock):
    bedrock.env["CLAUDE_CODE_SKIP_BEDROCK_AUTH"] = "1"
    bedrock.case(graders=[JUDGED], allowed_tools=["Glob", "WebSearch"])
    assert bedrock.one(allow_tools=["WebSearch"]).passed
    assert header(bedrock, "authorization") is None
    assert "WebSearch" not in [tool["name"] for tool in bedrock.agent_requests[0]["tools"]]


@pytest.mark.parametrize(
    ("region", "name", "expected"),
    [
        ("us-west-2", "sonnet", "us.anthropic.claude-sonnet-5-6"),
        ("us-gov-west-1", "sonnet", "us-gov.anthropic.claude-sonnet-5-6"),
        ("sa-east-1", "sonnet", "global.anthropic.claude-sonnet-5-6"),
        ("ap-northeast-1", "opus", "apac.anthropic.claude-opus-5-5"),
        ("eu-west-1", "haiku", "eu.anthropic.claude-haiku-4-5-20251001-v1:0"),
        ("eu-west-1", "claude-opus-4-6", "eu.anthropic.claude-opus-4-6-v1"),
        ("eu-west-1", "claude-sonnet-4-5", "eu.anthropic.claude-sonnet-4-5-20250929-v1:0"),
        ("eu-west-1", "anthropic.claude-sonnet-4-6", "anthropic.claude-sonnet-4-6"),
        ("eu-west-1", "us.anthropic.claude-opus-5", "us.anthropic.claude-opus-5"),
        ("eu-west-1", "arn:aws:bedrock:eu-west-1:1:x/y", "arn:aws:bedrock:eu-west-1:1:x/y"),
    ],
)
def test_names_become_bedrocks_ids(region, name, expected):
    environ = BEDROCK | {"AWS_REGION": region}
    assert models.resolve(name, environ) == expected
    assert models.resolve(expected, environ) == expected


@pytest.mark.parametrize(
    "config", ["[default]\nregion=eu-west-1\n", "\ufeff[default]\r\nregion = eu-west-1 # home\r\n"]
)
def test_the_default_profile_gives_the_region(tmp_path, config):
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/config").write_bytes(config.encode())
    assert models.resolve("opus", BEDROCK | {"HOME": str(tmp_path)}).startswith("eu.")


def test_vertex_knows_an_older_model_by_its_date():
    environ = CLOUDS["AsyncAnthropicVertex"]
    assert models.resolve("haiku", environ) == "claude-haiku-4-5@20251001"
    assert models.resolve("claude-sonnet-4-6", environ) == "claude-sonnet-4-6"


def test_a_gateways_model_that_refuses_effort_and_thinking_is_asked_without(project):
    def refuse(request):
        if "output_config" in request.body:
            return {"status": 400, "message": "This model does not support the effort parameter."}
        if "thinking" in request.body:
            return {"status": 400, "message": "adaptive thinking is not supported on this model"}
        return None

    project.case()
    project.says(call("Glob", pattern="*"), "ZORB")
    project.api.refuse = refuse
    assert project.one(model="team-small").passed
    assert len(project.api.requests) == 2 + 2
