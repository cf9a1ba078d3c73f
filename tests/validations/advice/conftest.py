import pytest

from tests.validations.advice.following import User


@pytest.fixture
def user(work, request):
    yield (someone := User(work))
    assert someone.cleared == request.function.checks
