import './shared.css';
import './panels.css';
import './sessions.css';
