"""What every other package stands on: settings, storage, errors and progress."""
