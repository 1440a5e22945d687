"""`aggregate-result.json`: every field of `claude plugin eval`'s document, and this project's."""

from pathlib import Path
from typing import Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    ValidationError,
    model_serializer,
)
from pydantic.alias_generators import to_camel

from ..errors import FileError
from ..files import MIB, read_json
from .contrast import WITH_WITHOUT

DOCUMENT_NAME = "aggregate-result.json"
SUMMARY_NAME = "summary.md"
SCHEMA_VERSION = 1

PartialReason = Literal["cost_ceiling", "auth_failed", "interrupted", "missing_shard"]
Finding = Literal["regressed", "no regression found", "undecided"]

_NULLABLE = {"error", "costUsd", "judgeCostUsd"}


class Part(BaseModel):
    """Unknown fields are kept, so a document from another release or runner opens whole."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="allow",
        defer_build=True,
        use_attribute_docstrings=True,
    )

    @model_serializer(mode="wrap")
    def _omit_absent(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {k: v for k, v in dump(self).items() if v is not None or k in _NULLABLE}


class Tokens(Part):
    """Counts of tokens, by how they are billed."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

    @property
    def total(self) -> int:
        return self.input + self.output + self.cache_read + self.cache_write


class GraderResult(Part):
    """What one grader made of one run."""

    name: str
    passed: bool
    weight: float
    explanation: str
    with_only: bool = False
    scored: bool = True
    score: float | None = None
    """From 0 to 1."""
    not_judged: bool | None = None
    """A replay had no recorded vote on this rubric and evidence."""
    is_skipped: bool | None = Field(default=None, alias="skipped")
    """The cost ceiling was reached before its judge was asked."""
    judge_votes: list[bool] | None = None
    judge_reasons: list[str] | None = None
    evidence: str | None = None


class Abort(Part):
    """The mock whose guard ended a run."""

    server: str
    tool: str
    reason: str


class Reused(Part):
    """When a run taken from the store was made, and what making it again would have cost."""

    made_at: str
    saved_usd: float | None = None


class ProbeFinding(Part):
    """What took a probe's request."""

    chosen: list[str]
    cut: list[str] = []
    """The skills whose descriptions were cut short in the list."""
    dropped: list[str] = []
    """The skills that were listed without their descriptions."""


class RunResult(Part):
    """One graded or lost run."""

    score: float
    passed: bool
    turns: int = 0
    cost_usd: float | None = 0
    """Spent on this run in this pass, judges included. Null when a model has no known price."""
    judge_cost_usd: float | None = 0
    duration_seconds: int = 0
    started_at: str = ""
    error: str | None = None
    trace_path: str = ""
    skipped_paid_graders: bool = False
    aborted: Abort | None = None
    mocks: dict[str, Any] | None = None
    graders: list[GraderResult] = []
    id: str | None = None
    """Names the agent's run. A reused run keeps it."""
    number: int | None = None
    lost: Literal["api", "setup", "grader"] | None = None
    """Set when the run says nothing about the plugin. Its score is then 0."""
    unscored: bool | None = None
    """A replay left nothing to score. The run is in no average."""
    model: str | None = None
    tokens: Tokens | None = None
    """The agent's, without the judges'."""
    agent_cost_usd: float | None = None
    """What the agent's run cost when it was made, reused or not."""
    user_cost_usd: float | None = None
    """What its simulated user cost when the run was made. It is no part of the agent's cost."""
    judge_calls: int | None = None
    seconds: float | None = None
    final_message: str | None = None
    fired: bool | None = None
    """Whether the model called a skill, command, agent or MCP tool of the plugin."""
    reused: Reused | None = None
    trace_file: str | None = None
    """`tracePath` relative to this document, for results that have been moved."""
    kept_temp: str | None = None
    probe: ProbeFinding | None = None

    @property
    def is_lost(self) -> bool:
        """Also true of an ungraded run in a document from `claude plugin eval`."""
        return bool(self.lost or (self.error and not self.graders and not self.aborted))

    @property
    def is_sample(self) -> bool:
        """Whether the score measures the plugin."""
        return not (self.is_lost or self.unscored or self.skipped_paid_graders)


class SavedFile(Part):
    """A file that a run created or changed."""

    path: str
    change: Literal["created", "changed"]
    size: int
    text: str | None = None
    """The start of the file; absent for a binary one."""


class SavedRun(Part):
    """The file beside each trace, written as the run ends."""

    schema_version: int = SCHEMA_VERSION
    case: str
    arm: str
    run: RunResult
    files: list[SavedFile] = []
    more_files: int = 0


class GraderDefinition(Part):
    """A grader as it is written."""

    name: str
    type: str
    weight: float
    grader_markdown: str | None = None
    config: dict[str, Any] = {}
    description: str | None = None
    file: str | None = None


class Interval(Part):
    """A range, with both ends included."""

    low: float
    high: float


class ArmStatistics(Part):
    """One arm of one case."""

    runs: int
    """Runs that measure something; lost ones are left out."""
    passes: int
    mean: float
    pass_interval: Interval
    """95% Wilson interval of the share of perfect runs."""


class CaseAggregates(Part):
    """A case's scores, by the arithmetic of `claude plugin eval`."""

    score: float = 0
    pass_rate: float = 0
    pass_rate_without: float | None = None
    score_without: float | None = None
    delta: float | None = None


class CaseResult(Part):
    """One case, with its runs by arm."""

    name: str
    dir: str
    source: str = "prose"
    prompt_markdown: str = ""
    model: str | None = None
    runs_per_case: int = 3
    timeout_seconds: int = 300
    max_turns: int = 10
    graders: list[GraderDefinition] = []
    arms: dict[str, list[RunResult]] = {WITH_WITHOUT.candidate: []}
    aggregates: CaseAggregates = Field(default_factory=CaseAggregates)
    error: str | None = None
    """Why the case did not load."""
    passed: bool | None = None
    threshold: float | None = None
    planned_runs: int | None = None
    """Runs in each arm, `--eval-runs` included."""
    incomplete: bool | None = None
    """Some of its runs were deselected or never made."""
    description: str | None = None
    tags: list[str] | None = None
    follow_ups: list[str] | None = None
    user: dict[str, Any] | None = None
    """The simulated user, as the case describes it."""
    dataset: str | None = None
    """The case of which this is one example."""
    judge_model: str | None = None
    advisories: list[str] | None = None
    statistics: dict[str, ArmStatistics] | None = None

    plugins: list[str] | None = None
    """The names of the plugins that it tests."""
    is_probe: bool | None = Field(default=None, alias="probe")
    """A trigger query, which the majority of its runs decides."""
    only_firing: bool | None = None
    """It is graded only on whether the plugin fired, which says nothing of the plugin's worth."""
    further_runs: dict[str, list[RunResult]] | None = None
    """By arm, the runs that `--eval-confirm` added. They count for `passed`, and for no score."""
    flaky: bool | None = None
    """It fell short in its planned runs, and reached its threshold with the further ones."""
    confirming: dict[str, list[RunResult]] | None = None
    """By arm, the fresh runs that the no-regression gate made of this suspect. They are in no
    score and no p-value."""

    def further_runs_in(self, arm: str) -> list[RunResult]:
        return (self.further_runs or {}).get(arm, [])

    def confirming_runs_in(self, arm: str) -> list[RunResult]:
        return (self.confirming or {}).get(arm, [])

    @property
    def planned_results(self) -> list[RunResult]:
        """The runs of all its arms, without those that were added."""
        return [run for runs in self.arms.values() for run in runs]

    def runs_in(self, arm: str) -> list[RunResult]:
        """None, if the case does not have that arm."""
        return self.arms.get(arm, [])

    @property
    def all_runs(self) -> list[RunResult]:
        """Planned or added."""
        groups = (self.arms, self.further_runs or {}, self.confirming or {})
        return [run for arms in groups for runs in arms.values() for run in runs]


class PluginInfo(Part):
    """A plugin under test."""

    name: str
    path: str
    version: str | None = None
    problem: str | None = None
    unsupported: list[str] | None = None
    """What the plugin uses and this engine does not run."""


class Shard(Part):
    """Which part of a suite a pass ran."""

    index: int
    count: int
    suite_digest: str
    """Of all the suite's cases, so that shards of different suites are not merged."""
    digests: dict[str, str] = {}
    """By what it is of, a digest of all else that shards must have in common."""


class ModelArms(Part):
    """The names that one model's arms have in each case, in a pass on several models."""

    model: str
    candidate: str
    baseline: str


class SuiteInfo(Part):
    """What was run, and with which options."""

    root: str
    ablation: Literal["none", "with-without"] = "none"
    threshold: float = 1
    concurrency: int = 1
    plugins: list[PluginInfo] = []
    model_override: str | None = None
    judge_model: str | None = None
    case_filter: str | None = None
    tag_filters: list[str] | None = None
    models: list[str] | None = None
    """The ids that aliases resolved to."""
    judge_models: list[str] | None = None
    selection: dict[str, Any] | None = None
    """What else narrowed the suite: -k, -m, --deselect, --lf, paths."""
    shard: Shard | None = None
    against: str | None = None
    """The version of the plugin that ran in the `without` arm."""
    min_delta: float | None = None
    no_regression: bool | None = None
    model_arms: list[ModelArms] | None = None
    """With several models. The first has the arms `with` and `without`."""
    changed_since: str | None = None
    unchanged: list[str] | None = None
    """The cases that were left out because nothing in them differs from `changedSince`."""


class Aggregates(Part):
    """The suite's scores, by the arithmetic of `claude plugin eval`."""

    cases_total: int = 0
    cases_passed: int = 0
    overall_score: float = 0
    overall_pass_rate: float = 0
    mean_delta: float | None = None
    baseline_score: float | None = None
    perfect_runs: float | None = None
    """The share of with-runs that scored 1."""


class Overhead(Part):
    """What the plugin adds to a run, as a mean over cases."""

    tokens: float | None = None
    turns: float | None = None
    cost_usd: float | None = None


class Settling(Part):
    """About what would settle an inconclusive verdict, if the delta is as measured."""

    runs_per_arm: int | None = None
    """Runs of each case in each arm, in all."""
    cases: int | None = None
    """Similar cases in all, at today's runs."""
    delta: float
    """The difference that these figures would show four times in five."""


class Statistics(Part):
    """What the runs show about the difference between two arms."""

    verdict: Literal["helps", "hurts", "inconclusive", "invalid"]
    cases: int
    """Cases with a measured run in both arms."""
    runs: int
    missing_runs: int
    mean_delta: float | None = None
    p_value: float | None = None
    """Two-sided, from permuting arm labels within each case."""
    exact: bool | None = None
    interval: Interval | None = None
    """95% paired t interval over case deltas."""
    fired_rate: float | None = None
    overhead: Overhead | None = None
    idle_graders: dict[str, list[str]] | None = None
    """By case, the graders that passed in every run of both arms."""
    to_settle: Settling | None = None
    firing_only_cases: int | None = None
    """Cases that are left out, because they are graded only on whether the plugin fired."""


class GateResult(Part):
    """How a condition on the difference between the arms came out."""

    name: Literal["min-delta", "no-regression"]
    passed: bool
    explanation: str
    plugin: str | None = None
    """In a pass on several plugins, each has a gate of its own."""
    model: str | None = None
    """So has each of several models."""
    finding: Finding | None = None
    """How `no-regression` ended."""
    cases: list[str] | None = None
    """Those that regressed, or that were still in doubt."""


class Confirmation(Part):
    """How the no-regression gate's test ended, for one plugin on one model in one shard."""

    plugin: str | None = None
    model: str
    finding: Finding
    evidence: float
    """What the bets against "no case is worse" multiplied their stake by."""
    needed: float
    """The evidence at which a regression is found."""
    suspects: int
    runs: int
    """The fresh runs that it made."""
    cases: list[str] = []
    """By folder and name, those that regressed or were still in doubt."""
    ran_out_of: Literal["runs", "money", "usable runs", "time"] | None = None
    catches: float | None = None
    """A steady case that fell to this rate of passing would be caught nine times in ten."""


class SectionSummary(Part):
    """One plugin on one model, in a pass that has several of either."""

    plugin: str | None = None
    model: str | None = None
    aggregates: Aggregates
    statistics: Statistics | None = None
    cost_per_run_usd: float | None = None
    """What a run with the plugin cost when it was made, judges included."""


class ReuseSummary(Part):
    """What `--eval-reuse` took from the store."""

    runs: int
    saved_usd: float | None = None
    oldest: str


class SplitVotes(Part):
    """How often the judge's votes on one grader disagreed."""

    case: str
    """Or the dataset, whose examples are counted together."""
    dir: str
    grader: str
    gradings: int
    split: int
    share: float


class Commit(Part):
    """The git commit that the suite's root was at."""

    sha: str
    branch: str | None = None
    subject: str | None = None
    dirty: bool | None = None
    """Files under the root had uncommitted changes."""


class Document(Part):
    """The result of one pass."""

    schema_version: int = Field(default=SCHEMA_VERSION, le=SCHEMA_VERSION)
    claude_version: str = ""
    """Empty under the api engine."""
    started_at: str
    duration_seconds: int = 0
    cost_usd: float | None = 0
    partial: bool = False
    partial_reason: PartialReason | None = None
    suite: SuiteInfo
    cases: list[CaseResult]
    aggregates: Aggregates = Field(default_factory=Aggregates)
    plugineval_version: str | None = None
    engine: str | None = None
    outcome: Literal["passed", "failed", "partial", "interrupted"] | None = None
    api_errors: int = 0
    load_errors: int = 0
    replay: bool | None = None
    """The model's replies were played back, so this is not a measurement of a model."""
    notice: str | None = None
    warnings: list[str] = []
    statistics: Statistics | None = None
    gates: list[GateResult] | None = None
    reuse: ReuseSummary | None = None
    commit: Commit | None = None
    sections: list[SectionSummary] | None = None
    confirmations: list[Confirmation] | None = None
    split_votes: list[SplitVotes] | None = None
    stopped_at_failure: bool | None = None
    """pytest's `-x` or `--maxfail` ended the pass, which is then partial and has failed."""

    def threshold_of(self, case: CaseResult) -> float:
        """The score that a case must reach."""
        return self.suite.threshold if case.threshold is None else case.threshold


def locate(path: Path) -> Path:
    """The document's file, given that or its folder."""
    return path / DOCUMENT_NAME if path.is_dir() else path


def read_document(path: Path) -> Document:
    """Opens a result document, or the one in a results folder."""
    path = locate(path)
    try:
        return Document.model_validate(read_json(path, 4096 * MIB))
    except ValidationError as error:
        first = error.errors()[0]
        if first["loc"] == ("schemaVersion",):
            raise FileError(path, 1, "a later release wrote this; upgrade to read it") from None
        where = ".".join(map(str, first["loc"]))
        problem = f"this is not a result ({where}: {first['msg']}); name an {DOCUMENT_NAME}"
        raise FileError(path, 1, problem) from None
