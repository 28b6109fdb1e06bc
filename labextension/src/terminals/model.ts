import { Terminal, TerminalManager } from '@jupyterlab/services';
import { Token } from '@lumino/coreutils';
import { Signal } from '@lumino/signaling';

import { Maestro } from '../model';
import { ITerminal } from '../types';

export const ITerminals = new Token<Terminals>('jupyter-maestro:ITerminals', 'The terminals on backends.');

const PATH = ['api', 'terminals'];

/** The terminals that are open on backends. They are apart from the server's own, and work with those turned off. */
export class Terminals {
  readonly changed = new Signal<this, void>(this);
  open: ITerminal[] = [];

  private readonly manager: TerminalManager;

  constructor(readonly maestro: Maestro) {
    const serverSettings = maestro.api.settingsFor([]);
    const terminalAPIClient: Terminal.ITerminalAPIClient = {
      serverSettings,
      isAvailable: true,
      listRunning: () => this.refresh(),
      startNew: ({ cwd } = {}) => this.start(maestro.project ?? '', '', cwd),
      shutdown: name => this.close(name)
    };
    this.manager = new TerminalManager({ serverSettings, terminalAPIClient });
  }

  async refresh(): Promise<ITerminal[]> {
    this.open = await this.maestro.api.request<ITerminal[]>(PATH);
    this.changed.emit();
    return this.open;
  }

  connect(name: string): Terminal.ITerminalConnection {
    const connection = this.manager.connectTo({ model: { name } });
    connection.disposed.connect(() => void this.refresh());
    return connection;
  }

  start(project: string, backend: string, cwd?: string): Promise<ITerminal> {
    return this.maestro.api.request(PATH, { project, method: 'POST', body: { backend, cwd } });
  }

  async rename(name: string, title: string): Promise<void> {
    await this.maestro.api.request([...PATH, name], { method: 'PATCH', body: { title } });
    await this.refresh();
  }

  async close(name: string): Promise<void> {
    await this.maestro.api.request([...PATH, name], { method: 'DELETE' });
    await this.refresh();
  }
}
