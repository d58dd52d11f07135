"""Judges one implementation: its forward pass, then each gradient, then the cause."""

from contextlib import suppress
from dataclasses import replace

from minigrad.testing.learners.courses.attempt import CourseAttempt
from minigrad.testing.learners.courses.conventions import Book, Convention, Malformed
from minigrad.testing.learners.courses.equations import equations
from minigrad.testing.learners.courses.locating import difference, locate, wrong_steps
from minigrad.testing.learners.courses.problem import LARGE, SMALL, CourseTrial, Problem, agree, draw
from minigrad.testing.learners.courses.second_call import detached_grads, repeat
from minigrad.testing.learners.courses.simulator.cell_graph import backpropagate
from minigrad.testing.learners.courses.simulator.clipping import explain_clipping
from minigrad.testing.learners.courses.simulator.explaining import explain
from minigrad.testing.learners.courses.simulator.sum_slips import Prediction
from minigrad.testing.learners.report import Check, Finding, listed
from minigrad.testing.learners.sandbox import Crash, Unwritten

# N, T, D, H. No two sizes are alike, so no axis can pass for another. The long one shows up truncated sums.
SIZES = [(2, 5, 17, 3), (4, 37, 29, 6)]
SQUARE = [(2, 5, 3, 3), (4, 9, 6, 6)]
STALE = "The result depends on earlier calls. Start the sums, the carries and the list of steps afresh in each one."


def judge(convention: Convention) -> Check:
    """The verdict on one implementation. Raises Unwritten if it is still a stub."""
    check = Check(convention.cell, convention.name)
    try:
        examine(check, convention, SIZES)
    except (Crash, Malformed) as error:
        if isinstance(error, Crash) and error.is_placeholder:
            raise Unwritten(f"it still holds a placeholder\n  {error}") from error
        check.ok, check.error = False, str(error)
        check.lines.append(check.error)
        if isinstance(error, Crash):
            try_square(check, convention)
    return check


def try_square(check: Check, convention: Convention) -> None:
    """Code that fails on its shapes may have been tried on square weights only, where it runs."""
    square = Check(check.cell, check.convention)
    with suppress(Crash, Malformed, Unwritten):
        examine(square, convention, SQUARE)
        check.wrong, check.cause, check.causes, check.error = square.wrong, square.cause, square.causes, None
        check.is_plain_cell = square.is_plain_cell
        check.lines += ["It runs only when the input size D equals the hidden size H. Then:", *square.lines[1:]]


def examine(check: Check, convention: Convention, sizes: list[tuple[int, int, int, int]]) -> None:
    """Fills in `check`."""
    problems = [convention.adapt(draw(convention.cell, *size)) for size in sizes]
    convention, usual = best_layout(convention, problems[0]), convention
    for problem in problems:
        if fault := forward_fault(convention, problem):
            check.lines += [f"Forward pass: wrong {fault}.", "The gradients are checked once it is right:"]
            check.lines += [f"    {line}" for line in equations(convention, [f"forward {convention.cell}"])]
            check.is_plain_cell = "starts from zeros" in fault
            return
    check.is_plain_cell = True
    check.lines.append(f"Forward pass: right.{layout_text(convention, usual)}")
    try:
        small = [CourseAttempt(convention, problem).trial() for problem in problems]
    except Unwritten as error:
        raise Unwritten(f"its forward pass is right, but {error}") from error
    large = [CourseAttempt(convention, problems[0].scaled(scale / SMALL)).trial() for scale in LARGE]

    faults, first = compare(convention, small + large)
    dx = convention.names["x"]  # if wrong it may hold what np.empty left, which differs from call to call
    mutation, stale = repeat(convention, problems[0], ignored=[dx] if dx in faults else [])
    for name in stale:
        faults.setdefault(name, "right at first, but wrong for the next batch")
    names = list(convention.arrange(vars(problems[0])))
    for name in names:
        unchecked = "right" if name in small[0].gradients else "not checked: backward does not set it"
        check.lines.append(f"{name:5} {f'WRONG: {faults[name]}' if name in faults else unchecked}")
    check.wrong = [name for name in names if name in faults]
    replaced = sorted(detached_grads(convention, problems[0]))
    check.ok = not faults and not mutation and not replaced

    if first:
        add_cause(check, convention, first, small, large)
    if mutation:
        unknown = first and not check.causes
        add_finding(check, convention, mutation)
        if unknown:
            check.lines.append("  Repair this first: it may be what makes the gradients wrong.")
        check.cause = check.cause if first else mutation.cause
    if replaced:
        text = f"The layer puts new arrays in {listed(replaced)}, so a model that collected the old ones never learns."
        add_finding(check, convention, Finding("grads-replaced", f"{text}\nFill them: self.grads[0][...] = dWx"))
        check.cause = check.cause if first or mutation else "grads-replaced"
    if stale:
        check.lines.append(STALE if first else f"Cause: unknown. {STALE}")


def best_layout(convention: Convention, problem: Problem) -> Convention:
    """The layout under which the learner's forward pass is right for the most steps. Ties go to the usual one."""
    right = backpropagate(problem).hs
    return min(convention.layouts(), key=lambda layout: len(wrong_steps(CourseAttempt(layout, problem).hs, right)))


def layout_text(convention: Convention, usual: Convention) -> str:
    """The layout that was found, where there is something to say."""
    if convention.cell == "rnn":
        return ""
    if convention.name == "coursera":
        return "" if convention == usual else " It stacks x above a_prev, the other way round from the course."
    other = "" if convention == usual else f" (this style's usual one is {', '.join(usual.order)})"
    return f" Gate order: {', '.join(convention.order)}{other}."


def forward_fault(convention: Convention, problem: Problem) -> str | None:
    """Where the hidden states first differ, if they do."""
    hs = CourseAttempt(convention, problem).hs
    if not len(steps := wrong_steps(hs, backpropagate(problem).hs)):
        return None
    text = f"from step t = {steps[0]}"
    for state, keep_h, keep_c in [("cell", 1, 0), ("hidden", 0, 1), ("hidden and cell", 0, 0)]:
        if agree(hs, backpropagate(replace(problem, h0=keep_h * problem.h0, c0=keep_c * problem.c0)).hs):
            return f"{text}: it starts from zeros, not from the {state} state that it is given"
    return text


def compare(convention: Convention, trials: list[CourseTrial]) -> tuple[dict[str, str], CourseTrial | None]:
    """How each wrong gradient differs from the engine's, and the first trial in which any does."""
    faults: dict[str, str] = {}
    first = None
    for trial in trials:
        for name, right in Prediction(convention, trial.problem).gradients().items():
            got = trial.gradients.get(name)
            if got is None and isinstance(convention, Book) and name == "dh":
                continue  # a language model never reads it
            if name not in faults and not (got is not None and got.shape == right.shape and agree(got, right)):
                faults[name] = difference(convention, name, got, right)
                first = first or trial
    return faults, first


def add_cause(
    check: Check, convention: Convention, first: CourseTrial, small: list[CourseTrial], large: list[CourseTrial]
) -> None:
    """Says where the gradients go wrong, and why if some slips reproduce every trial."""
    place, suspects = locate(first, Prediction(convention, first.problem))
    if any(first is trial for trial in large):
        check.lines.append("Small gradients come out right, and only large ones wrong.")
    if place:
        check.lines.append(f"First wrong {place}.")
    explanation = explain(convention, small)
    clipping = explain_clipping(explanation, large) if explanation else None
    findings = explanation.findings() + clipping if explanation and clipping is not None else []
    if len({finding.cause for finding in findings}) > 1:
        check.lines.append("No one slip reproduces these numbers, but these do together.")
    for finding in findings:
        add_finding(check, convention, finding)
    if not findings:
        check.lines.append("Cause: unknown. No known slip reproduces these results.")
        if suspects:
            check.lines += ["  Compare your code with:", *(f"    {line}" for line in equations(convention, suspects))]
    check.cause = check.causes[0] if len(check.causes) == 1 else None


def add_finding(check: Check, convention: Convention, finding: Finding) -> None:
    """Names a cause, with the right equation."""
    if finding.cause not in check.causes:
        check.causes.append(finding.cause)
    check.lines += [f"Cause: {finding.cause}", *(f"  {line}" for line in finding.text.splitlines())]
    if finding.equations:
        check.lines += ["  It should be:", *(f"    {line}" for line in equations(convention, finding.equations))]
