import pytest

from tests.evaluation.checks.advice.following import User


@pytest.fixture
def user(work, request):
    yield (someone := User(work))
    assert someone.cleared == request.function.checks
