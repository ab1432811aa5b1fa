using System;
using System.Collections.Generic;

namespace Culvert
{
    /// <summary>Describes a pipe for this player to host. The player and the pipe are required.</summary>
    public sealed class HostConfig
    {
        /// <summary>The name by which the others know the owner.</summary>
        public string Player { get; set; } = "";

        /// <summary>The pipe's name.</summary>
        public string Pipe { get; set; } = "";

        /// <summary>The host and TCP port to listen on, such as ":9000". The default is every address, on a free port.</summary>
        public string Address { get; set; } = ":0";

        /// <summary>
        /// The names or addresses that others dial, best first. The default is the host in <see cref="Address"/>, or one of this
        /// machine's addresses, which is wrong behind a NAT.
        /// </summary>
        public IReadOnlyList<string> PublicHosts { get; set; } = Array.Empty<string>();
    }
}
