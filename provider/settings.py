"""The provider's entry under Settings > Options > Processing, which only the desktop has."""

from qgis.core import QgsApplication, QgsProcessingProvider

NUMBA = "LANDLEARN_USE_NUMBA"


def add_settings(provider: QgsProcessingProvider) -> None:
    """Show the tick box, as the user last left it."""
    if _is_desktop():
        from processing.core.ProcessingConfig import ProcessingConfig, Setting

        label = "Use numba (faster forest maps, but it crashes QGIS on a few systems)"
        setting = Setting(provider.name(), NUMBA, label, False)
        setting.read()
        ProcessingConfig.settingIcons[provider.name()] = provider.icon()
        ProcessingConfig.addSetting(setting)


def remove_settings() -> None:
    """Take the tick box away. Its state stays in the profile."""
    if _is_desktop():
        from processing.core.ProcessingConfig import ProcessingConfig

        ProcessingConfig.settings.pop(NUMBA, None)


def allows_numba() -> bool:
    """In the desktop a crash would cost unsaved work, so there the user must ask for it."""
    if not _is_desktop():
        return True
    from processing.core.ProcessingConfig import ProcessingConfig

    return bool(ProcessingConfig.getSetting(NUMBA))


def _is_desktop() -> bool:
    return bool(QgsApplication.platform() == "desktop")
