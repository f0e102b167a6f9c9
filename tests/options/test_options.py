"""No option of any algorithm is without a test that states what it does."""

import ast
import re

import pytest
from cases import cases, options_of

import agents
from helpers import ROOT, SMALL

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
    "fit/test_fit.py": {"device": "a_run_says_which_loop_and_device_it_took"},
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
    assert shipped == set(SMALL)


@pytest.mark.parametrize("name", SMALL)
def test_each_option_has_a_test(name):
    tested = {option for options, _ in cases(name).values() for option in options}
    for file, tests in [*ELSEWHERE.items(), *OF_ONE_ALGORITHM.get(name, {}).items()]:
        found = ast.parse((ROOT / "tests" / file).read_text("utf-8")).body
        texts = {x.name: ast.unparse(x) for x in found if isinstance(x, ast.FunctionDef)}
        for option, test in tests.items():
            assert re.search(rf"\b{option}(=|':)", texts[f"test_{test}"]), (
                f"{test} sets no {option}"
            )
        tested |= tests.keys()
    assert options_of(name).keys() - tested == set(), "Add them to `cases` and to `on_paper`."
