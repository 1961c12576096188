"""The public parts of networks: the feature extractor, `Structured` as a base class, and `Relational`."""

from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from trained_policy import ON_FEATURES

import spider_agents
from spider_agents import FeatureExtractor, Relational
from spider_agents.models.any_network import build_network
from spider_agents.models.model import Model
from spider_gym import Rules, layout, move_features

TINY = {"num_envs": 8, "batch_size": 64, "width": 8, "eval_games": 0}


def positions(count, moves, observation="features", env="SpiderTwoSuit-v0"):
    """Return the observations and masks of so many games, after so many moves of a trained policy."""
    envs, model = (
        gymnasium.make_vec(env, count, observation=observation),
        spider_agents.load_model(ON_FEATURES),
    )
    observations, info = envs.reset(seed=count)
    for _ in range(moves):
        observations, *_, info = envs.step(model(observations, info["action_mask"])[0].argmax(1).numpy())
    return torch.tensor(observations), torch.tensor(info["action_mask"] != 0)


def test_the_extractor_gives_the_public_features_and_scatters_scores_back():
    observations, masks = positions(5, 9)
    features = FeatureExtractor()(observations, masks)
    assert all(map(np.array_equal, features, move_features(observations, masks)))
    scores = torch.rand(len(features.moves), 1, requires_grad=True)
    dense = features.scatter(scores)
    assert torch.equal(dense[masks], scores[:, 0])
    assert (dense[~masks] == -1e8).all()
    dense[2, masks[2]].sum().backward()
    assert torch.equal(scores.grad[:, 0] == 1, features.games == 2)
    with pytest.raises(ValueError, match="a score for each row of `moves`"):
        features.scatter(torch.rand(5, 236))


@pytest.mark.parametrize("policy", ["toys:WithDropout", "toys:OnFeatures", "relational", "afterstate"])
def test_a_network_on_the_public_parts_resumes_exactly_and_plays(toys, policy):
    keys = (
        TINY | {"policy": policy, "steps": 512} | ({"observation": "cards"} if policy == "afterstate" else {})
    )
    spider_agents.train("whole", **keys)
    spider_agents.train("halves", callback=lambda row: False, **keys)
    spider_agents.train("halves", resume=True, trust_code=True)
    assert Path("whole/policy.safetensors").read_bytes() == Path("halves/policy.safetensors").read_bytes()
    assert (
        spider_agents.evaluate("whole", games=1, time_limit=9, trust_code=True).rows[0].illegal_actions == 0
    )


def test_relational_works_out_what_the_move_features_say():
    observations, masks = positions(64, 70)
    network, features = Relational(None), move_features(observations, masks)
    numbers = (observations * network.divisors).round().long()
    places, tops = network.compare_places(numbers)
    ours = network.describe_moves(numbers, places, tops, *masks.nonzero().T)[features.actions < 230]
    columns = {11: "source_run0_fits", 18: "source_run1_fits_suit", 20: "source_takes_suit"}
    columns |= {23: "source_takes_unordered", 26: "source_takes_joker", 33: "source_rank_twice"}
    columns |= {29: "source_run0_in_order", 66: "target_run0_in_order"}
    moves = "onto_card", "whole_run", "joins_suit", "turns_card", "empties_pile", "completes_run", "count"
    on_piles = layout.ACTION_SOURCE[features.actions[features.actions < 230]] != layout.JOKER
    for column, name in (columns | dict(enumerate([*moves, "joined_length", "length_change"], 74))).items():
        theirs = features.moves[features.actions < 230, layout.MOVE_COLUMNS.index(name)]
        np.testing.assert_allclose(ours[on_piles, column], theirs[on_piles], 1e-6, err_msg=name)
        assert theirs.any(), name


def test_relational_refuses_cards_before_anything_is_written(cli):
    assert '"features" or "compact"' in cli(
        "train --out run --policy relational --set observation=cards", code=2
    )
    assert not Path("run").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("policy", "observation"), [("relational", "compact"), ("mlp", "features")])
@pytest.mark.filterwarnings("ignore")
def test_an_exported_graph_is_right_for_other_inputs_and_batch_sizes(cli, policy, observation):
    network = build_network(policy, 8, observation, None)
    Model(network, policy, 8, Rules(), False, observation=observation).save(Path("model"))
    model, sizes = spider_agents.load_model("model"), [{0: torch.export.Dim.DYNAMIC}] * 2
    program = torch.export.export(model, positions(3, 0, observation), dynamic_shapes=sizes)
    torch.onnx.export(program, f="model.onnx", verbose=False)
    session = onnxruntime.InferenceSession("model.onnx")
    for count, moves in ((1, 5), (2, 30), (17, 60)):
        observations, masks = positions(count, moves, observation)
        by_onnx = session.run(None, {"observations": observations.numpy(), "masks": masks.numpy()})
        for found in (program.module()(observations, masks), map(torch.tensor, by_onnx)):
            torch.testing.assert_close(tuple(found), model(observations, masks))


@pytest.mark.parametrize("export", [torch.jit.trace, torch.export.export], ids=["trace", "export"])
@pytest.mark.filterwarnings("ignore")
def test_a_graph_that_would_hold_fixed_move_features_is_refused(export):
    with pytest.raises(RuntimeError, match="move features cannot be traced or exported"):
        export(spider_agents.load_model(ON_FEATURES), positions(2, 0))


@pytest.mark.parametrize(("built_for", "given"), [("cards", "features"), ("compact", "cards")])
def test_afterstate_names_the_cause_when_it_gets_another_observation(built_for, given):
    with pytest.raises(ValueError, match=r"observation=model\.observation"):
        build_network("afterstate", 8, built_for, None)(*positions(2, 0, given))
