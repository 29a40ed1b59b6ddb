"""Work on other threads."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from tqdm import tqdm


def run_all(jobs: Sequence[Callable[[], None]], threads: int, title: str, progress: bool) -> None:
    """The first failure, or an interrupt, drops the jobs that have not begun."""
    pool = ThreadPoolExecutor(threads)
    try:
        done = pool.map(lambda job: job(), jobs)
        for _ in tqdm(done, title, len(jobs), leave=False, unit="tile", disable=not progress):
            pass
    finally:
        pool.shutdown(cancel_futures=True)


def read_ahead[T](items: Iterable[T]) -> Iterator[T]:
    """Decoding a frame takes as long as following it, so the next is decoded meanwhile."""
    remaining = iter(items)
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, remaining, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, remaining, None)
            yield item
