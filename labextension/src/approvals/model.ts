import { Token } from '@lumino/coreutils';
import { Poll } from '@lumino/polling';
import { Signal } from '@lumino/signaling';

import { Maestro } from '../model';
import { IRequest } from '../types';

export const IApprovals = new Token<Approvals>('jupyter-maestro:IApprovals', 'The calls that wait for a person.');

/** The calls that wait for a person, from any process and any project. */
export class Approvals {
  readonly changed = new Signal<this, void>(this);
  waiting: IRequest[] = [];

  private readonly poll = new Poll({ factory: () => this.fetch(), frequency: { interval: 1000, max: 30_000 } });

  constructor(readonly maestro: Maestro) {}

  async answer({ id, project }: IRequest, answer: 'once' | 'run' | 'denied', reason = ''): Promise<void> {
    try {
      await this.maestro.api.request(['approvals', id], { project, method: 'POST', body: { answer, reason } });
    } finally {
      await this.poll.refresh();
    }
  }

  private async fetch(): Promise<void> {
    const waiting = await this.maestro.api.request<IRequest[]>(['approvals']);
    const ids = (requests: IRequest[]) => requests.map(request => request.id).join();
    if (ids(waiting) !== ids(this.waiting)) {
      this.waiting = waiting;
      this.changed.emit();
    }
  }
}
