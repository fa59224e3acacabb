import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ood_edge.calibrate.review import ReviewQueue
from ood_edge.calibrate.review.clusters import MAX_CLUSTER, gather


def species(kinds, seed=0):
    random = np.random.default_rng(seed)
    vectors = random.normal(size=(50, 128))[kinds] + random.normal(0, 0.3, (len(kinds), 128))
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


@given(
    st.lists(st.tuples(st.sampled_from([1, 1, 2, 20, MAX_CLUSTER, 90]), st.booleans()), max_size=9),
    st.integers(0, 9),
)
def test_every_frame_is_in_one_cluster_beside_its_burst(sizes, seed):
    random = np.random.default_rng(seed)
    bursts = [n if timed else None for n, (size, timed) in enumerate(sizes) for _ in range(size)]
    random.shuffle(bursts)
    clusters = gather(species(random.integers(3, size=len(bursts)), seed), bursts)
    assert sorted(frame for cluster in clusters for frame in cluster) == list(range(len(bursts)))
    assert all(len(cluster) <= MAX_CLUSTER for cluster in clusters)
    for burst in set(bursts) - {None}:
        holding = [n for n, cluster in enumerate(clusters) if burst in [bursts[f] for f in cluster]]
        assert holding == list(
            range(holding[0], holding[0] + -(-bursts.count(burst) // MAX_CLUSTER))
        )


def test_a_pile_too_large_for_all_pairs_still_gathers_each_species():
    kinds = np.random.default_rng(1).integers(20, size=6000)
    clusters = gather(species(kinds), [None] * len(kinds))
    assert all(len(set(kinds[cluster])) == 1 for cluster in clusters)
    assert len(clusters) < 1.3 * len(kinds) / MAX_CLUSTER
    assert [cluster[0] for cluster in clusters] == sorted(map(min, clusters))


def test_the_pile_is_strangest_first_and_never_compares_two_bundles(card):
    card.add("mild.jpg", look=0, score=2)
    card.add("burst-2.jpg", look=1, score=9, event="e")
    card.add("burst-1.jpg", look=2, score=1.5, event="e")
    card.add("alike.jpg", look=0, score=3)
    card.add("other.jpg", look=0, score=50, p_value=0.04, bundle_id="other")
    card.add("nan.jpg", score=None, p_value=None, looks=None)
    card.add("fine.jpg", status="accept")
    names = {row.id: name[:-4] for name, row in card.rows.items()}
    assert [
        [names[row.id] for row in cluster] for cluster in ReviewQueue(card.results).clusters
    ] == [
        ["nan"],
        ["burst-1", "burst-2"],
        ["alike", "mild"],
        ["other"],
    ]
