"""The near-duplicate search on copies planted among real images.

python -m benchmarks.planted SOURCE...
"""

import sys
import tempfile

import numpy as np

import cxrtool
from benchmarks import timing
from benchmarks.copies import CHANGES, altered
from cxrtool.splitting import near_duplicates as duplicates

_COPIES = 500

if __name__ == "__main__":
    for source in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as workspace:
            timing.tool(workspace, "ingest", source)
            dataset, random = cxrtool.load_dataset(workspace=workspace), np.random.default_rng(1)
            originals = random.choice(len(dataset), _COPIES, replace=False)
            changes = np.resize(CHANGES, _COPIES)
            copies = [
                altered(image, change, random) / np.float32(255)
                for image, change in zip(dataset.images(originals), changes)
            ]
            thumbnails = np.concatenate(
                [dataset.map_images(duplicates.thumbnail), list(map(duplicates.thumbnail, copies))]
            )
        seconds, pairs = timing.call(lambda thumbnails=thumbnails: {pair[:2] for pair in duplicates.within(thumbnails)})
        found = np.array([(original, len(dataset) + at) in pairs for at, original in enumerate(originals)])
        # Real sets hold copies of their own, so this is the most that can be wrong.
        picture = np.concatenate([np.arange(len(dataset)), originals])
        others = {picture[end] for pair in pairs if picture[pair[0]] != picture[pair[1]] for end in pair}
        by_change = ", ".join(f"{change} {found[changes == change].mean():.0%}" for change in CHANGES)
        print(
            f"{source}: {found.mean():.1%} found ({by_change}); {len(others) / len(dataset):.2%} of images in "
            f"other pairs; {len(thumbnails):,} images in {seconds:.1f} s"
        )
