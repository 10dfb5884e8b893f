import signal
import sys


def run() -> None:
    try:
        from drqi.cli import main
    except KeyboardInterrupt:  # From here on, the command handles it.
        sys.exit(128 + signal.SIGINT)
    main()


if __name__ == "__main__":
    run()
