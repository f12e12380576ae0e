"""Learn to balance a pole with A3C: workers play on their own, and step one shared model without locks."""

import argparse
import math
import random

from tqdm import tqdm

import gradsmith as torch
from gradsmith import Tensor, multiprocessing, nn
from gradsmith.distributions import Categorical

LONGEST_EPISODE, DISCOUNT = 200, 0.95


class CartPole:
    """The cart and pole of Barto, Sutton and Anderson (1983). Each step pushes the cart left or right."""

    def __init__(self) -> None:
        self.state = [random.uniform(-0.05, 0.05) for _ in range(4)]
        self.steps, self.has_fallen = 0, False

    def push(self, to_the_right: int) -> None:
        _, speed, angle, spin = self.state
        sin, cos = math.sin(angle), math.cos(angle)
        pull = ((10 if to_the_right else -10) + 0.05 * spin**2 * sin) / 1.1
        swing = (9.8 * sin - cos * pull) / (0.5 * (4 / 3 - 0.1 * cos**2 / 1.1))
        rates = (speed, pull - 0.05 * swing * cos / 1.1, spin, swing)
        self.state = [value + 0.02 * rate for value, rate in zip(self.state, rates, strict=True)]
        self.steps, self.has_fallen = self.steps + 1, abs(self.state[0]) > 2.4 or abs(self.state[2]) > 0.21


class ActorCritic(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.actor, self.critic = (nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, size)) for size in (2, 1))


class SharedAdam(torch.optim.Adam):
    """Adam, with its state made at once so that it can be shared before the workers start."""

    def __init__(self, parameters: list[Tensor], lr: float) -> None:
        super().__init__(parameters, lr)
        for parameter in parameters:
            state = {
                "step": torch.zeros(()),
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
            }
            self.state[parameter] = {name: tensor.share_memory_() for name, tensor in state.items()}


def play(model: ActorCritic, game: CartPole, steps: int = 32) -> Tensor:
    """Plays on for a while, and returns the loss. The only reward is -1 for a fall."""
    states, actions = [game.state], []
    with torch.no_grad():
        while len(actions) < steps and not game.has_fallen and game.steps < LONGEST_EPISODE:
            actions.append(
                Categorical(logits=model.actor(torch.tensor(game.state)), validate_args=False).sample().item()
            )
            game.push(actions[-1])
            states.append(game.state)
    values = model.critic(torch.tensor(states)).squeeze(1)
    outlook = -1.0 if game.has_fallen else values[-1].item()
    advantages = outlook * DISCOUNT ** torch.arange(len(actions), 0, -1) - values[:-1]
    policy = Categorical(logits=model.actor(torch.tensor(states[:-1])))
    gains = policy.log_prob(torch.tensor(actions)) * advantages.detach() + 0.001 * policy.entropy()
    return (advantages.square() - gains).mean()


def work(index: int, shared: ActorCritic, optimizer: SharedAdam, score: Tensor, options: argparse.Namespace) -> None:
    """`score` holds the count of episodes, a running mean of their lengths, and that mean once it meets the goal."""
    torch.set_num_threads(1)
    torch.manual_seed(options.seed + index)
    random.seed(options.seed + index)
    local, game = ActorCritic(), CartPole()
    while score[0] < options.episodes and score[2] == 0:
        local.load_state_dict(shared.state_dict())
        local.zero_grad()
        play(local, game).backward()
        for theirs, mine in zip(shared.parameters(), local.parameters(), strict=True):
            theirs._grad = mine.grad
        optimizer.step()
        if game.has_fallen or game.steps == LONGEST_EPISODE:
            score[0] += 1
            score[1] += (game.steps - score[1]) / 20
            if (mean := score[1].item()) >= options.goal:
                score[2] = mean
            game = CartPole()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--workers", type=int, default=4, help="processes that play")
    parser.add_argument("--episodes", type=int, default=5000, help="give up after this many")
    parser.add_argument("--goal", type=float, default=180, help=f"the mean length to reach, of {LONGEST_EPISODE}")
    parser.add_argument("--start-method", choices=("fork", "spawn"), default="spawn", help="how workers start")
    parser.add_argument("--seed", type=int, default=0, help="seeds the weights and the games")
    options = parser.parse_args()
    if options.workers < 1:
        parser.error("--workers must be at least 1")

    torch.manual_seed(options.seed)
    model, score = ActorCritic().share_memory(), torch.zeros(3).share_memory_()
    arguments = (model, SharedAdam(list(model.parameters()), 3e-3), score, options)
    workers = multiprocessing.start_processes(
        work, arguments, options.workers, False, start_method=options.start_method
    )
    with tqdm(total=options.episodes, desc="playing", unit="episode") as progress:
        while not workers.join(timeout=0.2):
            progress.set_postfix(length=f"{score[1].item():.0f}", refresh=False)
            progress.update(int(score[0]) - progress.n)
    print(f"mean episode length: {score[1:].max().item():.0f} steps, after {int(score[0])} episodes")


if __name__ == "__main__":
    main()
