using System;
using System.Collections.Generic;
using Culvert.Engine;
using Culvert.Net;

namespace Culvert.Client
{
    /// <summary>A client's connections, one for all the tickets of a player on a relay.</summary>
    internal sealed class ConnectionPool
    {
        private readonly Dictionary<string, Connection> connections = new();

        public ConnectionPool(INetwork network, ClientConfig config) => (Network, Config) = (network, config);

        public INetwork Network { get; }

        public ClientConfig Config { get; }

        /// <summary>Returns the connection that a ticket belongs on, dialling it if there is none. The caller must release it.</summary>
        public Connection Acquire(Ticket ticket, Func<Link, ITransport>? dial = null)
        {
            string key = ticket.PoolKey;
            if (!connections.TryGetValue(key, out var connection))
            {
                connections[key] = connection = new Connection(this, ticket, dial ?? Network.DialerFor(ticket), () => connections.Remove(key));
            }
            connection.Retain();
            return connection;
        }
    }
}
