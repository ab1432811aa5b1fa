using System;
using System.Collections.Generic;
using System.Linq;
using System.Threading;
using System.Threading.Tasks;
using Culvert.Engine;
using Culvert.Hosting;
using Culvert.Net;

namespace Culvert
{
    /// <summary>How a player hosts a pipe.</summary>
    public sealed partial class CulvertClient
    {
        /// <summary>
        /// Listens for the members of a pipe, and joins it. Making the key takes up to a few seconds, on the thread pool. Cancelling ends
        /// this call alone.
        /// </summary>
        /// <exception cref="ArgumentException">A name or an address is malformed.</exception>
        /// <exception cref="CulvertException">The reason is <see cref="Reasons.Unavailable"/>: this machine cannot listen there.</exception>
        public Task<Owner> HostAsync(HostConfig config, CancellationToken cancel = default)
        {
            string player = Names.Check((config ?? throw new ArgumentNullException(nameof(config))).Player, nameof(config.Player));
            string pipe = Names.Check(config.Pipe, nameof(config.Pipe));
            var where = new ListenAddress(config.Address, config.PublicHosts);
            async Task<Owner> StartAsync()
            {
                var listener = await Listener.OpenAsync(where, cancel).ConfigureAwait(false);
                var hub = new Hub(Network.Loop);
                try
                {
                    cancel.ThrowIfCancellationRequested();
                    var owner = await JoinOwnAsync(hub, pipe, new OwnerAddress(player, GuestList.NewToken(), listener.CertificateHash, listener.Urls)).ConfigureAwait(false);
                    listener.Serve(hub, Network.Workers);
                    return owner;
                }
                catch
                {
                    listener.Dispose();
                    throw;
                }
            }
            using (Network.Loop.Inspect())
            {
                CheckOpen();
                return Network.Workers.Track(Task.Run(StartAsync, cancel));
            }
        }

        /// <summary>Joins a hub in memory as its owner, and runs it for as long as that pipe is open.</summary>
        internal async Task<Owner> JoinOwnAsync(Hub hub, string pipe, OwnerAddress address)
        {
            var admission = new Admission { Token = GuestList.NewToken(), Player = address.Relay["id"].Text, Pipe = pipe };
            var ticket = new Dictionary<string, object> { ["pipe"] = pipe, ["player"] = admission.Player, ["token"] = admission.Token, ["relay"] = address.Relay };
            Task<Pipe> joining;
            using (Network.Loop.Enter())
            {
                hub.Guests.Add(admission, renewableFor: Loop.Never);
                joining = JoinAsync(Ticket.Parse(Json.Write(ticket)), link => LocalTransport.Dial(link, hub), default);
                Network.Loop.Add(new Coroutine(hub.Run(pipes.Last().Membership)));
            }
            return new Owner(await joining.ConfigureAwait(false), address, hub);
        }
    }
}
