"""Ratings of users who each favour one genre, and models that do or do not know it."""

import numpy as np
import pandas as pd

USERS, ITEMS, GENRES, EACH = 200, 400, 4, 12


def ratings(seed=0):
    """Within a genre, items with low numbers are popular. A user rates one item a day."""
    rng, rows = np.random.default_rng(seed), []
    for user in range(USERS):
        chances = appeal(user) / appeal(user).sum()
        for day, item in enumerate(rng.choice(ITEMS, EACH, replace=False, p=chances)):
            rows.append((user, item, pd.Timestamp("2026-03-01") + pd.Timedelta(days=day)))
    return pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"])


def appeal(user):
    items = np.arange(ITEMS)
    return np.where(items % GENRES == user % GENRES, 8.0, 1.0) / (40 + items)


def lists(boosted=None, hidden=None, length=10):
    """The true appeal, but with the `boosted` pairs first and without the `hidden` ones."""
    scores = np.array([appeal(user) for user in range(USERS)])
    for pairs, change in ((boosted, 1), (hidden, -9)):
        if pairs is not None:
            scores[pairs.user_id, pairs.item_id] += change
    top = np.argsort(-scores, kind="stable")[:, :length]
    users, ranks = np.indices(top.shape).reshape(2, -1)
    return pd.DataFrame({"user_id": users, "item_id": top.ravel(), "rank": ranks + 1})


def parts(last=3):
    rated = ratings()
    later = rated.timestamp >= pd.Timestamp("2026-03-01") + pd.Timedelta(days=EACH - last)
    return rated[~later], rated[later]


def by_formula():
    """Training rows, held-out rows and lists that need no random numbers, for outside answers."""

    def pairs(count, item):
        rows = [(user, item(user, n), n + 1) for user in range(30) for n in range(count)]
        return pd.DataFrame(rows, columns=["user_id", "item_id", "rank"])

    train = pairs(6, lambda user, n: (user * n * n + n) % 23).drop(columns="rank")
    test = pairs(4, lambda user, n: (user * 7 + n * 5) % 31).drop(columns="rank")
    train = train.drop_duplicates()
    test = test[~pd.MultiIndex.from_frame(test).isin(pd.MultiIndex.from_frame(train))]
    return train, test, pairs(20, lambda user, n: (user * 3 + n * 4) % 37)
