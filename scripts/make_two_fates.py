"""Prints datasets/two_fates.csv: simulated cells, of which a drug sends 70% to one fate and 30% to another."""

import random


def main() -> None:
    rng = random.Random(0)
    print("treatment,marker_a,marker_b")
    for row in range(4000):
        if row % 2 == 0:
            print(f"control,{rng.gauss(0, 0.4):.3f},{rng.gauss(0, 0.4):.3f}")
        else:
            fate = 2 if rng.random() < 0.7 else -2
            print(f"drug,{rng.gauss(3, 0.4):.3f},{rng.gauss(fate, 0.4):.3f}")


if __name__ == "__main__":
    main()
