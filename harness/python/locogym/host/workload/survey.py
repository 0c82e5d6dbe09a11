"""What must be known of a file before it is trained on. Each run of it here is in a fork that then ends."""

from dataclasses import dataclass, field

from .. import layers, link
from .hidden_state import differing, digests
from .probes import Probes, unless_it_fails
from .roles import ROLES, assign_roles, roles_by_type
from .seeding import Generators, Seeding, Visit
from .task_file import Source, TaskFile
from .trial import in_fork

_DATA_SEED = 0
SAMPLES = "the data"  # among digests, the data hash


@dataclass
class Plan:
    """What every worker follows."""

    seeding: Seeding
    follows_first_rule: bool
    digests: dict[str, str]  # of what the survey's run of the file made
    anchors: list[int | None] = field(
        default_factory=lambda: [None, None]
    )  # see Scorer; training, validation
    may_keep_state: bool = True  # a pass may change more than the tensors that are each node's own


@dataclass
class _Outline:
    data: dict[str, str]
    weights: dict[str, str]
    draws: dict[Visit, Generators]


def state_of(file: TaskFile) -> dict[str, str]:
    """What must be alike in all workers. Nothing may have used the file yet."""
    return digests(file) | {SAMPLES: file.data_hash()}


def survey(source: Source, request: link.Head) -> tuple[link.Head, Plan]:
    seeding, warnings = Seeding(_DATA_SEED), list[str]()
    if request["is_own"]:
        seeding = Seeding(request["seed"])
    elif request["seed"] != _DATA_SEED and not request["follows_first_rule"]:
        seeding, warnings = _seeding_for(source, request["seed"])
    findings, plan = in_fork(lambda: _examine(TaskFile(source, seeding), seeding, request))
    findings["warnings"] += warnings
    return findings, plan


def _seeding_for(source: Source, seed: int) -> tuple[Seeding, list[str]]:
    """The data's draws as under _DATA_SEED, and all others as under `seed`."""

    def outline(seeding: Seeding, *, notes_draws: bool = False) -> _Outline:
        return in_fork(lambda: _outline(TaskFile(source, seeding, notes_draws=notes_draws)))

    fixed, seeded = (outline(Seeding(each), notes_draws=True) for each in (_DATA_SEED, seed))
    if seeded.data == fixed.data:
        return Seeding(seed), []
    unseeded = set(differing(outline(Seeding(_DATA_SEED)).data, fixed.data))  # which a worker will report
    if SAMPLES in unseeded:
        return Seeding(seed), []

    jumps, weights = dict(fixed.draws), fixed.weights
    candidates = [[visit for visit in fixed.draws if visit in seeded.draws]]
    while candidates:
        visits = candidates.pop()
        tried = jumps | {visit: seeded.draws[visit] for visit in visits}
        found = outline(Seeding(_DATA_SEED, tried)) if len(visits) < len(fixed.draws) else seeded
        if unseeded.issuperset(differing(found.data, fixed.data)):
            jumps, weights = tried, found.weights
        elif len(visits) > 1:
            candidates += [visits[: len(visits) // 2], visits[len(visits) // 2 :]]
    if weights != fixed.weights or seeded.weights == fixed.weights:
        return Seeding(_DATA_SEED, jumps), []
    return Seeding(_DATA_SEED, jumps), [
        f"in '{source.name}', the start weights come from the same draws as the data, which no seed "
        "changes. So --seed changes only the batches. To vary the weights too, build MODEL in a statement "
        "of its own."
    ]


def _outline(file: TaskFile) -> _Outline:
    file.entries()  # refuses what cannot be read
    names = {f"MODEL.{name}" for name, _ in file.model.named_parameters()}
    state = state_of(file)
    weights = {name: digest for name, digest in state.items() if name in names}
    data = {name: digest for name, digest in state.items() if not name.startswith("MODEL.")}
    return _Outline(data, weights, file.draws)


def _examine(file: TaskFile, seeding: Seeding, request: link.Head) -> tuple[link.Head, Plan]:
    entries = file.entries()
    plan = Plan(seeding, request["follows_first_rule"], state_of(file))
    description = layers.describe(file.model)
    roles, tables = roles_by_type(file.model), set[int]()
    warnings: list[str] = []
    failures: list[str] = []
    flops = file.task.flops or 0
    if request["is_own"]:
        probes = Probes(file, entries, micro_batch=1, most_samples=1)
        plan.may_keep_state = False
        with unless_it_fails(failures):
            roles, tables = probes.roles_and_tables()
            flops = probes.flops_a_sample()
    elif not plan.follows_first_rule:
        probes = Probes(file, entries, request["micro_batch"])
        with unless_it_fails(failures):
            warnings += probes.state_warnings(request["nodes"])
            plan.may_keep_state = bool(warnings)
            plan.anchors = [probes.anchor(dataset) for dataset in (file.training, file.validation)]
        with unless_it_fails(failures):
            roles, tables = probes.roles_and_tables()
        with unless_it_fails([]):  # only tflops= needs them, and it says so
            flops = flops or probes.flops_a_sample()
        with unless_it_fails(failures):
            warnings += probes.split_warnings(splits_training=request["micro_batch"] < request["batch"])
    if failures:
        warnings.append(
            f"a trial pass of '{file.name}' failed ({failures[0]}), so its roles, its state and whether its "
            "figures depend on --micro-batch are not all checked."
        )
    for entry in entries:
        if entry["kind"] == "parameter" and id(file.tensor(entry)) in tables:
            entry["kind"] = "row_sparse"
    assign_roles(file, entries, roles)
    trained = [entry for entry in entries if entry["kind"] in ("parameter", "row_sparse")]
    by_role = {role: [entry["name"] for entry in trained if entry["role"] == role] for role in ROLES[:-1]}
    shown = {role: names for role, names in by_role.items() if names}
    return {
        "model": entries,
        "layers": description,
        "roles": shown,
        "flops": flops,
        "warnings": warnings,
        "may_keep_state": plan.may_keep_state,
    }, plan
