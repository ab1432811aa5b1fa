using Culvert.Networking;
using UnityEngine;

namespace Culvert.Unity
{
    /// <summary>A pipe through a relay. Players upload once, and never learn each other's addresses.</summary>
    [AddComponentMenu("Culvert/Relay Pipe")]
    public sealed class RelayPipe : NetworkPipe
    {
        [SerializeField]
        private RelaySettings settings = new();

        /// <summary>The inspector's values. All but the name may be changed until the server has issued a ticket.</summary>
        public RelaySettings Settings => settings;

        /// <inheritdoc/>
        protected override PlayerPipe AddTo(PipeSession session, IPlayerObject player) => session.Add(player, settings);
    }
}
