import { URLExt } from '@jupyterlab/coreutils';
import { ServerConnection } from '@jupyterlab/services';

export interface IRequestOptions {
  project?: string;
  method?: 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  body?: unknown;
  query?: Record<string, string | number>;
}

export function withProject(address: string, project = ''): URL {
  const url = new URL(address);
  if (project) {
    url.searchParams.set('project', project);
  }
  return url;
}

/** The one client of the server extension. */
export class Api {
  constructor(private readonly server: ServerConnection.ISettings) {}

  async request<T = void>(parts: string[], options: IRequestOptions = {}): Promise<T> {
    const { method, body, query } = options;
    const url = this.url(parts, options.project);
    // Looking is not activity: an open panel must not keep an idle server from being culled.
    for (const [key, value] of Object.entries({ ...query, ...(!method && { no_track_activity: 1 }) })) {
      url.searchParams.set(key, String(value));
    }
    const init = { method, body: method && JSON.stringify(body ?? {}) };
    const response = await ServerConnection.makeRequest(url.href, init, this.server);
    if (!response.ok) {
      throw await ServerConnection.ResponseError.create(response);
    }
    return (response.status === 204 ? undefined : await response.json()) as T;
  }

  /** An address for the browser itself to fetch. */
  link(parts: string[], project: string): string {
    const url = this.url(parts, project);
    url.searchParams.set('_xsrf', /\b_xsrf=([^;]*)/.exec(document.cookie)?.[1] ?? '');
    return url.href;
  }

  /** Settings with which Jupyter's own clients talk to Maestro's routes. */
  settingsFor(parts: string[], project = ''): ServerConnection.ISettings {
    const path = ['maestro', ...parts.map(encodeURIComponent)];
    const { server } = this;
    return {
      ...server,
      baseUrl: URLExt.join(server.baseUrl, ...path),
      wsUrl: URLExt.join(server.wsUrl, ...path),
      Request: class extends server.Request {
        constructor(address: RequestInfo | URL, init?: RequestInit) {
          super(typeof address === 'string' ? withProject(address, project) : address, init);
        }
      }
    };
  }

  private url(parts: string[], project?: string): URL {
    return withProject(URLExt.join(this.server.baseUrl, 'maestro', ...parts.map(encodeURIComponent)), project);
  }
}
