"""No option of any algorithm is without a test that states what it does."""

import ast
import re

import pytest
from cases import cases, options_of

import agents
from agents.options.option import describe
from helpers import ALL, NEWER, ROOT, SMALL

# Where the options are tested that `cases` leaves out: by file, the test of each.
ELSEWHERE = {
    "options/test_start_and_draws.py": {
        "ortho_init": "first_weights",
        "distribution": "a_beta_has_its_mode_at_the_tanh_of_the_mean",
        "sde_sample_freq": "lasting_noise_is_drawn_at_its_frequency",
    },
    "declare/test_exploration.py": {"skill_horizon": "a_skill_is_held_for_its_horizon"},
    # No algorithm's own code reads the rest.
    "learn/test_hindsight.py": {
        "hindsight": "22_of_45_rows_succeed",
        "n_sampled_goal": "a_reached_goal_ends_the_episode_and_cuts_an_n_step_return",
        "hindsight_info": "compute_reward_gets_the_named_keys_of_info",
    },
    "envs/test_spaces.py": {"action_mask": "a_masked_policy_scores_legal_actions_only"},
    "envs/test_jax_envs.py": {"loop": "only_the_plain_id_takes_the_twin"},
    "envs/test_workers.py": {"workers": "workers_give_the_same_run"},
    "experiments/test_train.py": {
        "log_info": "info_keys_reach_writers_and_names_stay_text_in_the_csv"
    },
    "options/test_literals.py": {
        "env_kwargs": "an_env_gets_its_tuple_from_a_flag_a_checkpoint_and_a_config"
    },
    "parts/test_networks.py": {
        "network": "simba_standardises_observations_and_stores_them_raw",
        "cnn": "the_cnn_is_chosen_by_name",
        "layer_norm": "the_options_reach_every_agent",
        "dropout_rate": "dropout_is_on_in_updates_alone",
    },
    "options/test_ported.py": {
        "share_cnn": "networks_that_are_trained_together_share_a_cnn",
        "cnn_features": "networks_that_are_trained_together_share_a_cnn",
        "recurrent_first": "a_cell_may_come_before_the_hidden_layers",
        "use_expln": "expln_slows_the_growth_of_the_noise",
        "clip_mean": "sac_clips_its_mean_and_may_use_its_noise_from_the_start",
        "use_sde_at_warmup": "sac_clips_its_mean_and_may_use_its_noise_from_the_start",
        "rms_prop_like_tf": "rms_prop_like_tensorflows_starts_from_squares_of_one",
        "average_kl": "an_averaged_kl_is_a_summed_one_with_its_limits_times_the_elements",
    },
    "envs/test_wrappers.py": {"wrappers": "wrappers_go_on_in_order_and_come_back_with_load"},
    "learn/test_resets.py": {"reset_every": "a_reset_draws_new_weights_and_keeps_only_replay"},
    "edits/test_named_edits.py": {"edits": "edits_stack_in_order_and_follow_schedules"},
    "devices/test_same_run.py": {"devices": "dqn_learns_the_chain_from_a_replay_that_is_divided"},
    "fit/test_fit.py": {"device": "a_run_says_which_loop_and_device_it_took"},
}
SEQUENCES = dict.fromkeys(
    ["recurrent", "recurrent_size", "sequence_length", "burn_in"],
    "an_update_burns_in_from_stored_memory_and_gives_the_target_its_own",
)
# What SAC and its children have for DroQ and REDQ.
OF_SAC = {
    "policy_delay": "sac_delays_its_actor_and_moves_targets_by_their_own_count",
    "target_update_interval": "sac_delays_its_actor_and_moves_targets_by_their_own_count",
    "n_target_critics": "redq_bootstraps_from_the_lower_of_a_random_pair_and_climbs_the_mean",
    "actor_value": "the_actor_climbs_the_minimum_except_in_droq",
}
OF_ONE_ALGORITHM = {
    "AdversarialImitation": {
        "run/test_demonstrations.py": {
            "normalize_reward": "gail_says_that_it_does_not_normalize_its_reward"
        }
    }
}


def test_all_algorithms_are_tested():
    classes = {name: x for name in agents.__all__ if isinstance(x := getattr(agents, name), type)}
    shipped = {name for name, x in classes.items() if x.__module__.startswith("agents.algorithms.")}
    assert shipped == set(ALL)


@pytest.mark.parametrize("name", NEWER)
def test_each_option_that_a_newer_algorithm_adds_is_set_in_its_proofs(name):
    parents = getattr(agents, name).Config.__mro__[1:-1]
    own = options_of(name).keys() - {option for parent in parents for option in describe(parent)}
    proofs = [
        ast.unparse(x)
        for file in ("distributional", "soft_critics", "offline")
        for x in ast.parse((ROOT / f"tests/algorithms/test_{file}.py").read_text("utf-8")).body
    ]
    text = " ".join(x for x in proofs if re.search(rf"\b{name}\b", x))
    assert own and {x for x in own if not re.search(rf"\b{x}(=|':)", text)} == set()


@pytest.mark.parametrize("name", SMALL)
def test_each_option_has_a_test(name):
    tested, files = {x for options, _ in cases(name).values() for x in options}, dict(ELSEWHERE)
    if issubclass(getattr(agents, name), agents.OffPolicyAgent):
        files["learn/test_sequences.py"] = SEQUENCES
    if issubclass(getattr(agents, name), agents.SAC):
        files["algorithms/test_soft_critics.py"] = OF_SAC
    for file, tests in [*files.items(), *OF_ONE_ALGORITHM.get(name, {}).items()]:
        found = ast.parse((ROOT / "tests" / file).read_text("utf-8")).body
        texts = {x.name: ast.unparse(x) for x in found if isinstance(x, ast.FunctionDef)}
        for option, test in tests.items():
            assert re.search(rf"\b{option}(=|':)", texts[f"test_{test}"]), (
                f"{test} sets no {option}"
            )
        tested |= tests.keys()
    assert options_of(name).keys() - tested == set(), "Add them to `cases` and to `on_paper`."
