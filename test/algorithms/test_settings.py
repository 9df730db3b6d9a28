"""The desktop's tick box for numba."""

from processing.core.ProcessingConfig import ProcessingConfig
from qgis.core import QgsApplication, QgsProcessingFeedback

from landlearn.algorithms.framework.run import job_for
from landlearn.provider import settings
from landlearn.provider.provider import LandlearnProvider


def allowed():
    return job_for(None, QgsProcessingFeedback(), 0).numba


def test_outside_the_desktop_numba_needs_no_tick():
    assert allowed()
    assert settings.NUMBA not in ProcessingConfig.settings


def test_in_the_desktop_numba_is_off_until_ticked_and_the_tick_is_kept(monkeypatch):
    monkeypatch.setattr(QgsApplication, "platform", lambda: "desktop")
    provider = LandlearnProvider()
    provider.load()
    try:
        assert not allowed()
        ProcessingConfig.setSettingValue(settings.NUMBA, True)
        assert allowed()
        provider.unload()
        assert "Landlearn" not in ProcessingConfig.getSettings()
        provider.load()
        assert allowed()
    finally:
        ProcessingConfig.setSettingValue(settings.NUMBA, False)
        provider.unload()
