import { Drive } from '@jupyterlab/services';

import { Api } from '../api';
import { Maestro } from '../model';

/** In the default project a file's path in JupyterLab is also its reference: `backend:path`. */
export function driveName(project: string, backend: string): string {
  return (project ? `${backend}@${project}` : backend).replace(/[/:]/g, '|');
}

export class BackendDrive extends Drive {
  constructor(
    private readonly api: Api,
    readonly project: string,
    readonly backend: string
  ) {
    super({ name: driveName(project, backend), serverSettings: api.settingsFor(['backends', backend], project) });
  }

  getDownloadUrl(path: string): Promise<string> {
    return Promise.resolve(this.api.link(['backends', this.backend, 'files', ...path.split('/')], this.project));
  }
}

/** A drive for each backend of each project. */
export class Drives {
  private readonly drives = new Map<string, BackendDrive>();

  constructor(private readonly maestro: Maestro) {
    const addAll = () => maestro.projects.forEach(p => p.backends.forEach(backend => this.get(p.name, backend)));
    addAll();
    maestro.changed.connect(addAll);
  }

  get(project: string, backend: string): BackendDrive {
    let drive = this.drives.get(driveName(project, backend));
    if (!drive) {
      drive = new BackendDrive(this.maestro.api, project, backend);
      this.drives.set(drive.name, drive);
      this.maestro.app.serviceManager.contents.addDrive(drive);
    }
    return drive;
  }

  /** The backend that a path in JupyterLab is on, if any, and the path there. */
  locate(path: unknown): { project: string; backend: string; path: string } | null {
    const { contents } = this.maestro.app.serviceManager;
    const drive = typeof path === 'string' && this.drives.get(contents.driveName(path));
    return drive ? { project: drive.project, backend: drive.backend, path: contents.localPath(path) } : null;
  }
}
