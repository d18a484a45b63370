"""Mutates an attach command, as its own process so that limits on time and memory hold: `python -m` this."""

import random
import resource
import sys

from kubeup.ack.command import MAX_LENGTH, BadCommand, parse
from tests.ack.samples import CLUSTER, COMMAND, REGION, TOKEN

PIECES = [
    *"'\"\\|$` \n\r\t=-[{\0\ud800é",
    "\\\n",
    "\\u0000",
    "--token",
    "--node-config",
    " --labels ",
    "W1tb",
]


def mutated(chance, text, pieces):
    for _ in range(chance.randint(1, 4)):
        at = chance.randrange(len(text) + 1)
        repeats = MAX_LENGTH // 16 if chance.random() < 0.02 else 1
        text = text[:at] + chance.choice(pieces) * repeats + text[at + chance.choice([0, 0, 1, 20]) :]
    return text


def main(rounds):
    resource.setrlimit(resource.RLIMIT_AS, (300 << 20, 300 << 20))
    resource.setrlimit(resource.RLIMIT_CPU, (10 + rounds // 500,) * 2)
    chance, accepted = random.Random(1), 0
    seeds = [f"{COMMAND} --labels 'a=b' --node-config eyJhIjoxfQ== --x \"y\"", f'"{COMMAND} --cms-enabled"']
    # The longest inputs allowed, in the shapes that make a careless pattern quadratic.
    room = MAX_LENGTH - len(COMMAND) - 20
    worst = [f"{COMMAND} {(piece * room)[:room]}" for piece in ("a", "'", '"', "\\ ", " ", "a ", '"\\', "\\")]
    worst.append(f"{COMMAND} --node-config {'W1tb' * (room // 4)}")
    for text in worst + [mutated(chance, chance.choice(seeds), PIECES) for _ in range(rounds)]:
        try:
            flags = parse(text, REGION, CLUSTER)
        except BadCommand as refusal:
            assert TOKEN[:12] not in str(refusal)
        else:
            accepted += 1
            assert flags["--openapi-token"] and "".join(flags.words()).isprintable()
    print(accepted)


if __name__ == "__main__":
    main(int(sys.argv[1]))
