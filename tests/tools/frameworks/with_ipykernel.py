from jupyter_client import KernelManager

DEFINITIONS = """
%xmode Plain
import headrace as tf

@tf.function
def steps_to_one(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps

class Model(tf.Module):
    @tf.function
    def __call__(self, x):
        if x < 0:
            return -x
        return tf.gather([10, 20], x)

odd_negated = tf.data.Dataset.range(4).map(lambda x: -x if x % 2 == 1 else x)
"""


def run(client, code):
    """The cell's value by media type, or its error."""
    shown = {}

    def note(message):
        content = message["content"]
        shown.update(content.get("data", {}))
        if message["msg_type"] == "error":
            shown["error"] = content["evalue"]

    client.execute_interactive(code, output_hook=note, timeout=200)
    return shown


manager = KernelManager(kernel_name="python3", transport="ipc")
manager.start_kernel()
try:
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(120)
    assert run(client, DEFINITIONS) == {}
    assert run(client, "int(steps_to_one(tf.constant(27)))") == {"text/plain": "111"}
    assert run(client, "[int(x) for x in odd_negated]") == {"text/plain": "[0, -1, 2, -3]"}
    assert run(client, "int(Model()(tf.constant(-4)))") == {"text/plain": "4"}
    assert "return tf.gather([10, 20], x)" in run(client, "Model()(tf.constant(5))")["error"]
    run(client, DEFINITIONS.replace("steps += 1", "steps += 2"))
    assert run(client, "int(steps_to_one(tf.constant(27)))") == {"text/plain": "222"}
    assert "from_tensors" in run(client, "tf.profile(tf.data.Dataset.from_tensors(1))")["text/html"]
    client.stop_channels()
finally:
    manager.shutdown_kernel(now=True)
print("all checked")
