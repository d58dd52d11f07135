import doctest

import pytest

from minigrad_models import decoders, encoders, rnnlm, seq2seq


@pytest.mark.parametrize("module", [decoders, encoders, rnnlm, seq2seq])
def test_the_examples_of_the_models_run(module):
    result = doctest.testmod(module)
    assert result.attempted and not result.failed
