import { Notification } from '@jupyterlab/apputils';
import { IDocumentManager } from '@jupyterlab/docmanager';

import { CommandIDs } from '../commands';
import { Maestro } from '../model';
import { driveName, Drives, IPlace } from './drives';

// These start no kernel, and run nothing that is in the file.
const SAFE_VIEWERS = ['editor', 'image', 'image (text)', 'csvtable', 'tsvtable', 'json'];
const STARTS_KERNEL = ['console:create', 'console:open', 'notebook:create-new'];

/**
 * JupyterLab takes every drive to be on the server's machine, and would start a shell or a kernel
 * there for a backend's file. It has no hook for this, so the two ways to that are wrapped.
 */
export function keepOffTheHost(
  maestro: Maestro,
  drives: Drives,
  documents: IDocumentManager,
  reveal: (place: IPlace) => Promise<void>
): void {
  const { commands, docRegistry } = maestro.app;

  const open = documents.open.bind(documents);
  documents.open = (path, viewer = 'default', ...rest) => {
    const wanted = viewer === 'default' ? docRegistry.defaultWidgetFactory(path).name : viewer;
    const place = drives.locate(path);
    if (!place || SAFE_VIEWERS.includes(wanted.toLowerCase())) {
      return open(path, viewer, ...rest);
    }
    const why = maestro.trans.__('Shown as text: an agent can write this file, and it would run outside the sandbox.');
    Notification.info(why, { autoClose: 8000 });
    return documents.openOrReveal(`${driveName(place.project, place.backend)}:${place.path}`, 'Editor');
  };

  const execute = commands.execute.bind(commands);
  commands.execute = (id, args) => {
    const place = drives.locate(args?.cwd) ?? drives.locate(args?.path) ?? drives.locate(args?.basePath);
    if (place && id === 'terminal:create-new') {
      return execute(CommandIDs.newTerminal, { project: place.project, backend: place.backend, cwd: place.path });
    }
    if (place?.onDrive && ['filebrowser:go-to-path', 'filebrowser:activate'].includes(id)) {
      return reveal(place);
    }
    if (place && STARTS_KERNEL.includes(id)) {
      const refusal = maestro.trans.__('A kernel would run outside backend %1. Use a terminal there.', place.backend);
      Notification.warning(refusal, { autoClose: 8000 });
      return Promise.reject(new Error(refusal));
    }
    return execute(id, args);
  };
}
