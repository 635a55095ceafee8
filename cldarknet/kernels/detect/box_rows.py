"""Every box of a head, decoded into a table. cl/detect/box_rows.cl has its columns."""

from cldarknet.graph.operations import Head
from cldarknet.kernels.detect.boxes import head_anchors, head_program, head_record
from cldarknet.kernels.target import Target
from cldarknet.runtime.queue import Buffer, Launch


def list_boxes(head: Head, least_score: float, rows: Buffer, target: Target) -> Launch:
    x = target.views[head.inputs[0]]
    program = head_program(head, x, "detect/box_rows.cl")
    arguments = *x.arguments, head_record(head), head_anchors(head, target), least_score, rows
    return Launch(program, "list_boxes", (x.batch * head.boxes,), target.profile.group, arguments)
