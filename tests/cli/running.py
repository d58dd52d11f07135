"""Running the `minigrad` command in this process."""

from click.testing import CliRunner

from minigrad.cli.main import main


def run(*args, stdin=None):
    """The result of a command that must succeed."""
    result = CliRunner().invoke(main, list(map(str, args)), input=stdin, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def refused(*args, stdin=None):
    """The one line that a command gives for bad input."""
    result = CliRunner().invoke(main, list(map(str, args)), input=stdin, catch_exceptions=False)
    assert (result.exit_code, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    return line
