"""Prints simulations of the two-moons task (Greenberg et al. 2019) as CSV. Usage: simulate_two_moons.py ROWS SEED"""

import math
import random
import sys


def main(rows: int, seed: int) -> None:
    rng = random.Random(seed)
    print("theta_1,theta_2,data_1,data_2")
    for _ in range(rows):
        first, second = rng.uniform(-1, 1), rng.uniform(-1, 1)
        angle, radius = rng.uniform(-math.pi / 2, math.pi / 2), rng.gauss(0.1, 0.01)
        across = 0.25 + radius * math.cos(angle) - abs(first + second) / math.sqrt(2)
        up = radius * math.sin(angle) + (second - first) / math.sqrt(2)
        print(first, second, across, up, sep=",")


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
