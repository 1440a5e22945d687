"""Who serves the models, as Claude Code's variables choose it."""

import configparser
from collections.abc import Mapping
from functools import cache
from pathlib import Path

_CLOUDS = ("bedrock", "vertex", "foundry")
# By how a region's name begins: the group of regions among which Bedrock may route a request.
_BEDROCK_GEOGRAPHIES = {"us-gov-": "us-gov", "us-": "us", "eu-": "eu", "ap-": "apac"}


def variable(environ: Mapping[str, str], *names: str) -> str | None:
    """The first of these variables that is not blank."""
    values = (environ.get(name, "").strip() for name in names)
    return next(filter(None, values), None)


def is_on(environ: Mapping[str, str], name: str) -> bool:
    """Whether a variable is set to a word for yes."""
    return environ.get(name, "").strip().lower() in ("1", "true", "yes", "on")


def provider(environ: Mapping[str, str]) -> str:
    """`anthropic`, or the cloud that the environment chooses."""
    for name in _CLOUDS:
        if is_on(environ, f"CLAUDE_CODE_USE_{name.upper()}"):
            return name
    return "anthropic"


def aws_region(environ: Mapping[str, str]) -> str:
    """From the environment, or else from the AWS profile."""
    named = variable(environ, "AWS_REGION", "AWS_DEFAULT_REGION")
    if named:
        return named
    profile = variable(environ, "AWS_PROFILE", "AWS_DEFAULT_PROFILE") or "default"
    folder = Path(variable(environ, "HOME") or "~", ".aws")
    config = variable(environ, "AWS_CONFIG_FILE") or folder / "config"
    credentials = variable(environ, "AWS_SHARED_CREDENTIALS_FILE") or folder / "credentials"
    return _region_of(profile, Path(config), Path(credentials)) or "us-east-1"


def bedrock_geography(environ: Mapping[str, str]) -> str:
    """The prefix of the inference profiles that keep requests near the region."""
    chosen = variable(environ, "ANTHROPIC_BEDROCK_REGION_PREFIX")
    region = aws_region(environ)
    near = (name for start, name in _BEDROCK_GEOGRAPHIES.items() if region.startswith(start))
    return chosen or next(near, "global")


@cache
def _region_of(profile: str, *files: Path) -> str | None:
    parser = configparser.RawConfigParser(strict=False, inline_comment_prefixes=("#", ";"))
    try:
        parser.read([file.expanduser() for file in files], encoding="utf-8-sig")
    except (configparser.Error, UnicodeError):
        return None  # botocore names the slip when it looks for credentials
    regions = (parser.get(name, "region", fallback="") for name in (profile, f"profile {profile}"))
    return next(filter(None, regions), None)
