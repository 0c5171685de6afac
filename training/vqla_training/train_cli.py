"""`vqla-train` as a module, for `accelerate launch -m`."""

from vqla_training.cli.train import main

if __name__ == "__main__":
    main()
