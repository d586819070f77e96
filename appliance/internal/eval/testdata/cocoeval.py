"""Reads cases of COCO labels and results as JSON, and prints what pycocotools makes of each."""

import contextlib
import io
import json
import sys
from typing import Any

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval


def score(labels: dict[str, Any], results: list[dict[str, Any]], confidence: float) -> list[float]:
    """The six kinds of mAP; then each class's AP, and its right and wrong boxes at IoU 0.5. -1 is undefined."""
    truth = COCO()
    truth.dataset = {"info": {}, **labels}
    truth.createIndex()
    scorer = COCOeval(truth, truth.loadRes(results), "bbox")
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()
    figures = list(scorer.stats[:6])
    for index, category in enumerate(scorer.params.catIds):
        matches = [
            match > 0
            for e in scorer.evalImgs
            if e and e["category_id"] == category and e["aRng"] == scorer.params.areaRng[0]
            for match, ignored, value in zip(e["dtMatches"][0], e["dtIgnore"][0], e["dtScores"], strict=True)
            if value > confidence and not ignored
        ]
        figures += [scorer.eval["precision"][:, :, index, 0, -1].mean(), sum(matches), len(matches) - sum(matches)]
    return [float(figure) for figure in figures]


if __name__ == "__main__":
    with contextlib.redirect_stdout(io.StringIO()):
        scores = [score(**case) for case in json.load(sys.stdin)]
    json.dump(scores, sys.stdout)
