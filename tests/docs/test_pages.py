import pytest

from .examples import pages_with_examples


@pytest.mark.parametrize("page", pages_with_examples(studies=False))
def test_the_examples_run_in_order_and_write_what_they_name(page, follow):
    follow(page)
