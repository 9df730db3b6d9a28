"""QGIS survives the plugin being unloaded while its algorithms are in use."""

import json
import subprocess
import sys

import pytest

SCRIPT = """
import gc, json, os, sys, time
from qgis import utils
from qgis.core import *

application = QgsApplication([], False)
application.initQgis()
utils.plugin_paths = [os.environ["QGIS_PLUGINPATH"]]
utils.updateAvailablePlugins()
moment, parameters = json.loads(sys.argv[1])


def load():
    assert utils.loadPlugin("landlearn") and utils.startProcessingPlugin("landlearn")
    return application.processingRegistry().createAlgorithmById("landlearn:classifyimage")


def wait_for(condition):
    while not condition():
        application.processEvents()
        time.sleep(0.005)


in_dialog, ended = load(), []
context, feedback = QgsProcessingContext(), QgsProcessingFeedback()
endless = parameters | {"HYPERPARAMETERS": "trees=5000"}
task = QgsProcessingAlgRunnerTask(in_dialog, endless, context, feedback)
task.executed.connect(lambda succeeded, results: ended.append(succeeded))
if moment == "running":
    application.taskManager().addTask(task)
    wait_for(lambda: ended or feedback.progress() > 0)
assert utils.unloadPlugin("landlearn")
gc.collect()
if moment == "waiting":
    application.taskManager().addTask(task)
wait_for(lambda: ended)
is_written = os.path.exists(parameters["OUTPUT"])

late = QgsProcessingFeedback()
in_dialog.id()
in_dialog.run(parameters, QgsProcessingContext(), late)
last = QgsProcessingFeedback()
again = load().run(parameters, QgsProcessingContext(), last)[1] or last.textLog()
print(json.dumps([ended, is_written, feedback.textLog(), late.textLog(), again]), flush=True)
os._exit(0)
"""


@pytest.mark.parametrize(
    ("moment", "words"), [("running", "Cancelled"), ("waiting", "plugin was unloaded")]
)
def test_unloading_ends_a_run_and_the_plugin_loads_again(stripes, tmp_path, moment, words):
    quick = {"HYPERPARAMETERS": "trees=3", "FOLDS": 2, "OUTPUT": tmp_path / "map.tif"}
    given = json.dumps([moment, stripes.sampling | quick], default=str)
    done = subprocess.run(
        [sys.executable, "-P", "-c", SCRIPT, given], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    ended, is_written, log, late_log, again = json.loads(done.stdout.splitlines()[-1])
    assert (ended, is_written) == ([False], False)
    assert again is True, again
    assert words in log and "Traceback" not in log
    assert "plugin was unloaded" in late_log
