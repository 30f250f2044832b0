"""`tf-fastops hdrnet`, except that `export` keeps the thumbnail as an input, as in 0.1.0."""

import argparse

import tf_fastops_cli
from tf_fastops_cli import hdrnet


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    hdrnet.add_commands(parser, thumbnail_input=True)
    tf_fastops_cli.run(parser, argv)


if __name__ == "__main__":
    main()
