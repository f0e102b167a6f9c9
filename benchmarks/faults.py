"""Plant a known mistake in a copy of the source, and check that its proof fails.

    python benchmarks/faults.py [WORD ...]

Words choose the mistakes whose names contain them. The exit status is 1 if any goes unnoticed.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
# Each mistake: its file from agents/, the right text, the wrong one, and the test that must fail.
FAULTS = {
    "returns discounted twice": (
        "algorithms/reinforce.py",
        'g.option("gamma"))',
        'g.option("gamma") ** 2)',
        "spans_two_collections and REINFORCE-host",
    ),
    "a player is paid only for its own move": (
        "envs/teams/games.py",
        "        for name, reward in env.rewards.items():",
        "        for name, reward in [(x := self._names[min(action)], env.rewards[x])]:",
        "a_transition_has_all_rewards_up_to_the_next_turn",
    ),
    "a memory moves with the other player's turns": (
        "run/team_loop.py",
        "state[~acting] = old[name][~acting]",
        "pass",
        "a_memory_moves_only_with",
    ),
    "the pool's rows are learned from": (
        "run/team_loop.py",
        "~step.skipped & self._learns & self._known",
        "~step.skipped & self._known",
        "the_pool_plays_earlier_weights",
    ),
    "returns leak across a time limit": (
        "algorithms/reinforce.py",
        'g["terminated"] | g["truncated"]',
        'g["terminated"]',
        "reinforce_returns_stop and host",
    ),
    "wrappers go on from the outside in": (
        "envs/wrapping.py",
        "    for wrapper in wrappers:",
        "    for wrapper in wrappers[::-1]:",
        "wrappers_go_on_in_order",
    ),
    "costly resets stop after one pass": (
        "envs/jax_env.py",
        "put(waiting, False)",
        "waiting & False",
        "costly_resets_restart",
    ),
    "a CSV's next observation is from the next episode": (
        "envs/formats/table.py",
        "kept = np.flatnonzero(~cut)",
        "kept = np.flatnonzero(~cut | (np.arange(rows) < rows - 1))",
        "next_observations_come_from",
    ),
    "a performance profile counts ties": (
        "experiments/comparing/statistics.py",
        "(_pooled(x) > t)",
        "(_pooled(x) >= t)",
        "across_tasks_worked_out",
    ),
    "advantages carry the critic's gradient": (
        "base/actor_critic.py",
        'g["returns"] - g["baseline"]',
        'g["returns"] - g["value"]',
        "advantages_carry_no_gradient and A2C",
    ),
    "GAE reads A_t for A_{t+1}": (
        "parts/returns.py",
        "x + discount * later",
        "x + discount * x",
        "gae_cuts",
    ),
    "a time limit taken as terminal": (
        "parts/returns.py",
        "next_value, terminated, gamma) - value",
        "next_value, terminated | truncated, gamma) - value",
        "gae_cuts",
    ),
    "the optimizer trains the old policy": (
        "algorithms/ppo.py",
        'g["log_prob"] - g["old_log_prob"]',
        'g["old_log_prob"] - g["log_prob"]',
        "ppo_clips_only",
    ),
    "fresh samples scored": (
        "base/actor_critic.py",
        'log_prob(g["action"])',
        "log_prob(policy.sample())",
        "ppo_scores_the_sample and host",
    ),
    "the clipped action scored": (
        "learn/acting.py",
        "T.where(T.isfinite(x), x, 0)",
        "T.clip(x, -2, 2)",
        "ppo_scores_the_sample and host",
    ),
    "AVEC's mean residual never added back": (
        "algorithms/avec_ppo.py",
        "learning_rate=1.0",
        "learning_rate=0.0",
        "avec_ignores",
    ),
    "TRPO's line search with the wrong sign": (
        "algorithms/trpo.py",
        "new_loss < loss",
        "new_loss > loss",
        "trpo_steps_to_the_edge",
    ),
    "memory leaks across an episode's end": (
        "learn/recurrence.py",
        "where_rows(ended, T.zeros((), x.dtype), x)",
        "x",
        "stepwise_equals_unrolled and gru",
    ),
    "γ for γ² in the second moment": (
        "algorithms/moment_a2c.py",
        '"gamma": gamma**2',
        '"gamma": gamma',
        "second_moment_target",
    ),
    "no mask on the next action at an end": (
        "declare/auxiliary.py",
        '~(g["terminated"] | g["truncated"])',
        '~g["terminated"]',
        "next_action_is_predicted and True",
    ),
    "a target never synced": (
        "learn/off_policy.py",
        "sync.clone({elapsed: steps})",
        "sg.Step()",
        "dqn_learns_the_chain and compiled",
    ),
    "a target started from other weights": (
        "declare/markers.py",
        "T.Variable(variable,",
        "T.Variable(variable + 0.1,",
        "targets_start_as_copies and DDPG",
    ),
    "τ = 0 read as not given": (
        "run/calls.py",
        "np.nan if tau is None else tau",
        "tau or np.nan",
        "targets_start_as_copies and DQN",
    ),
    "no terminal mask": (
        "parts/returns.py",
        "T.where(terminated, 0, next_value)",
        "next_value",
        "both_flags and DQN-compiled",
    ),
    "double accepted with no effect": (
        "algorithms/dqn.py",
        "if self.config.double:",
        "if False:",
        "double_q_picks",
    ),
    "dueling without its mean": (
        "algorithms/dqn.py",
        " - q.mean(-1, keepdims=True)",
        "",
        "mean_of_dueling",
    ),
    "γ for γⁿ": (
        "parts/returns.py",
        "(own, gamma * trace)",
        "(own, 1.0 * trace)",
        "n_step_windows_stop and DQN-False",
    ),
    "chunks cross the write head": (
        "parts/replay.py",
        "(ahead <= self.age(rows)[None]) & ",
        "",
        "crosses_the_write_head",
    ),
    "λ accepted with no effect": (
        "base/off_policy.py",
        "1.0 if trace is None else trace",
        "1.0",
        "q_lambda_lies and 0-51",
    ),
    "importance weights never used": (
        "parts/priorities.py",
        "self[rows]) ** beta",
        "self[rows]) ** 0",
        "importance_weights_undo and 1-1",
    ),
    "TD3's targets ignore the period": (
        "learn/off_policy.py",
        "move.when(~waiting)",
        "move",
        "td3_moves_its_actor",
    ),
    "SAC's target without its entropy": (
        "algorithms/sac.py",
        '- g["alpha"] * g.next(later_log_prob)',
        "",
        "sac_with_no_reward",
    ),
    "syncs counted in vector steps": (
        "learn/off_policy.py",
        "sync.clone({elapsed: steps})",
        "sync.clone({elapsed: 1})",
        "9_syncs and compiled",
    ),
    "a bonus accepted with no effect": (
        "declare/auxiliary.py",
        'g["reward"] + g["bonus"]',
        'g["reward"] + 0 * g["bonus"]',
        "sparse_chain and count",
    ),
    "lasting noise drawn at each step": (
        "base/networks.py",
        "(rows, width)), steps)",
        "(rows, width)), 1)",
        "constant_between_draws and compiled",
    ),
    "DADS leaves its own skill out": (
        "algorithms/dads.py",
        "T.logsumexp(log_q, 1)",
        "T.logsumexp(log_q[:, 1:], 1)",
        "skill_reward_is_at_most",
    ),
    "imitation with the wrong sign": (
        "algorithms/adversarial_imitation.py",
        "g.next(logit) - logit",
        "logit - g.next(logit)",
        "demonstrated_goal and path0",
    ),
    "future goals leave out the step's own outcome": (
        "learn/hindsight.py",
        "T.clip(place.step - since,",
        "T.clip(place.step + 1 - since,",
        "22_of_45 and DQN-compiled",
    ),
    "goals from episodes that are under way": (
        "learn/hindsight.py",
        " & ~under_way",
        "",
        "own_whole_episode and final",
    ),
    "the old end kept under a new goal": (
        "learn/hindsight.py",
        'by_new | (batch["terminated"] & ~by_old)',
        'batch["terminated"]',
        "end_that_the_old_goal_caused",
    ),
    "priorities stay behind when rows move": (
        "parts/priorities.py",
        'old.take(order, mode="clip")',
        'old.take(np.arange(len(order)), mode="clip")',
        "survive_any_size and not 256",
    ),
    "a record not compared with what its folder holds": (
        "fit/evaluating.py",
        'self._saved_score(slot, self._root / slot.folder / "best")',
        "None",
        "record_is_compared_with_what_its_folder",
    ),
    "a derivative flows through a substituted value": (
        "../symgraph/graph/derivatives.py",
        "x.op is GIVEN and x._attrs in node._attrs.later",
        "False",
        "then_equals_two_calls",
    ),
    "a mask read in sorted order, not the space's": (
        "declare/transition.py",
        "mask if order == sorted(order) else mask[:, np.array(order)]",
        "mask",
        "what_reaches_the_env",
    ),
    "fractions stored as bytes": (
        "envs/border.py",
        "(changed := array[row] != x).any()",
        "(changed := array[row] != x).any() and False",
        "space_cannot_hold",
    ),
    "a game scored by its clipped rewards": (
        "envs/scores.py",
        "self._score, frames = self._progress()",
        "frames = self._progress()[1]",
        "cut_from_outside",
    ),
    "a seed for load accepted with no effect": (
        "base/agent.py",
        "session_of(agent).redraw()",
        "pass",
        "seed_for_load",
    ),
    "ONNX ignores a reshape's order": (
        "experiments/to_onnx.py",
        "x if dimensions is None else self._on_transpose(x, dimensions)",
        "x",
        "onnx_computes_what_numpy_does and order",
    ),
    "a last line of metrics dropped for its missing newline": (
        "store/metrics_file.py",
        " and len(cells) < len(columns)",
        "",
        "read_and_continued_as_the_clean_one",
    ),
    "a recurrent A2C starts at ten times its rate": (
        "algorithms/a2c.py",
        "bool(self.config.recurrent)",
        "False",
        "first_step_is_ten_times",
    ),
    "QR-DQN's levels go with the targets": (
        "parts/distributional.py",
        "1 - levels[:, :, None], levels[:, :, None]",
        "1 - levels[:, None], levels[:, None]",
        "huber_quantiles_of_0_or_10",
    ),
    "IQN's loss is weighed by other levels": (
        "algorithms/iqn.py",
        'g["drawn_quantiles"], g["levels"], returns',
        'g["drawn_quantiles"], T.roll(g["levels"], 1, 1), returns',
        "quantiles_of_a_uniform_return",
    ),
    "Rainbow loses the mass that lands on an atom": (
        "parts/distributional.py",
        "    return (share * prob",
        "    return (T.where(share == 1, 0, share) * prob",
        "projects_its_target",
    ),
    "Rainbow's targets have no noise": (
        "algorithms/rainbow.py",
        "_noisy(g, masses)",
        "masses",
        "explores_by_its_noise_alone",
    ),
    "PQN takes a time limit as terminal": (
        "algorithms/pqn.py",
        'g["next_value"], g["terminated"], g',
        'g["next_value"], g["terminated"] | g["truncated"], g',
        "lambda_returns_worked_out",
    ),
    "TQC drops within each critic": (
        "algorithms/tqc.py",
        "T.sort(pool, -1)[:, :kept]",
        "T.sort(pool.reshape(-1, 2, 3), -1)[..., :2].reshape(-1, kept)",
        "drops_from_the_pool",
    ),
    "CrossQ passes the two steps apart": (
        "algorithms/crossq.py",
        "g.with_next(g[name], joint) for",
        "(g[name], g.next(g.copy(g[name], joint))) for",
        "normalises_both_steps_together",
    ),
    "CrossQ's actor climbs a critic in training mode": (
        "algorithms/crossq.py",
        "g.deterministic: T.array(True)",
        "g.deterministic: T.array(False)",
        "normalises_both_steps_together",
    ),
    "REDQ always takes the same critics": (
        "algorithms/sac.py",
        "T.random.permutation(n_critics)[:count]",
        ":count",
        "lower_of_a_random_pair",
    ),
    "DroQ's targets have no dropout": (
        "base/q_actor.py",
        "T.array(False)",
        "T.array(True)",
        "droq_drops_before",
    ),
    "TD3+BC sums over action elements": (
        "algorithms/td3bc.py",
        '+ g["cloning_loss"]',
        '+ g["cloning_loss"] * g["action"].shape[1]',
        "settles_between_the_critic",
    ),
    "IQL divides by β": (
        "algorithms/iql.py",
        'g.option("beta") * gap',
        'gap / g.option("beta")',
        "takes_the_expectile",
    ),
    "CQL leaves the densities out": (
        "algorithms/cql.py",
        "others) - log_density",
        "others) - 0 * log_density",
        "estimates_the_integral",
    ),
    "a recurrent target reads the online memory": (
        "learn/off_policy.py",
        "return sequences_in(self.sampler) is not None",
        "return False",
        "burns_in_from_stored_memory",
    ),
    "a sequence starts from a blank memory": (
        "learn/recurrence.py",
        "fields.by_time(x)[0] for",
        "0 * fields.by_time(x)[0] for",
        "burns_in_from_stored_memory",
    ),
    "the multiplier follows discounted costs": (
        "edits/constraint.py",
        '("costs", paid)',
        '("costs", paid, discount=g.option("gamma"))',
        "whole_undiscounted_episodes",
    ),
    "a reset repeats the first weights": (
        "../symgraph/graph/restart.py",
        "clone(values, redrawn(values))",
        "values",
        "a_reset_draws_new_weights and compiled",
    ),
    "eval on a config string": (
        "options/option.py",
        "value = schedules.parse(value)",
        "value = float(bool(eval(value)))",
        "bad_options and neither",
    ),
}


def noticed(path: str, right: str, wrong: str, test: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        for name in ("agents", "symgraph", "tests", "tools", "docs"):
            shutil.copytree(ROOT / name, Path(folder, name))
        shutil.copy(ROOT / "setup.cfg", folder)
        file = Path(folder, "agents", path)
        if (source := file.read_text("utf-8")).count(right) != 1:
            raise SystemExit(f"{path} no longer has {right!r} exactly once.")
        file.write_text(source.replace(right, wrong), "utf-8")
        holders = [
            x
            for x in Path(folder).glob("tests/*/test_*.py")
            if test.split()[0] in x.read_text("utf-8")
        ]
        command = [sys.executable, "-m", "pytest", "-x", "--tb=line", "-k", test, *holders]
        run = subprocess.run(
            command,
            cwd=folder,
            env=os.environ | {"PYTHONPATH": folder},
            capture_output=True,
            text=True,
        )
    # A crash would also fail the test, and prove nothing.
    return run.returncode == 1 and any(
        x in run.stdout for x in ("assert", "Assert", "DID NOT RAISE")
    )


def main() -> int:
    missed = False
    for name, fault in FAULTS.items():
        if all(word in name for word in sys.argv[1:]):
            missed |= not (seen := noticed(*fault))
            print(f"{'noticed' if seen else 'MISSED '}  {name}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
